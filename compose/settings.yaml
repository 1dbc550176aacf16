# Every setting is in docs/service.md. docker-compose.yml supplies the addresses and the secrets.
# The containers see this folder as /etc/crdgate.
forges:
  main:
    type: gitea
    url: http://gitea:3000
    repositories: ["platform/*"]
