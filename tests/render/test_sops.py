from crdgate.render.sops import as_decrypted
from crdgate.source.manifests import read_manifests
from crdgate.source.objects import Manifest

SECRET = """\
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  user: shop
  password: ENC[AES256_GCM,data:eA==,iv:aXY=,tag:dGFn,type:str]
ports: [80, "ENC[AES256_GCM,data:eA==,iv:aXY=,tag:dGFn,type:int]"]
"""


def read(text):
    (document,) = read_manifests("db.yaml", text.encode()).objects
    return Manifest(document.value, document, "apps", {("type",): "${TYPE}"})


def test_ciphertext_is_unknown_and_the_sops_key_is_dropped():
    encrypted = read(SECRET + "sops: {mac: 'ENC[x]'}")
    plain = as_decrypted(encrypted)
    assert plain.unknown == {("type",): "${TYPE}", ("stringData", "password"): "", ("ports", 1): ""}
    assert "sops" not in plain.value
    assert "sops" in encrypted.value
    assert (plain.entry, plain.origin.locate(("stringData", "user")).line) == ("apps", 5)


def test_a_document_without_a_mac_is_not_encrypted():
    for ending in ("", "sops: {version: 3}", "sops: mac"):
        manifest = read(SECRET + ending)
        assert as_decrypted(manifest) is manifest
