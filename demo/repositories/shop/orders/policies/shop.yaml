name: shop
description: What the shop asks of its queues in production.
rules:
  - id: tls-required
    summary: A production queue encrypts its connections.
    match: {group: messaging.example.com, kind: Queue, target: production}
    requires: spec.tls.secretName
    message: Orders would cross the network in plain text.
    help: Name a certificate's Secret in spec.tls.secretName.
    examples:
      pass:
        - object: &queue
            apiVersion: messaging.example.com/v1
            kind: Queue
            metadata: {name: orders}
            spec: {tls: {secretName: orders-tls}}
      fail:
        - object: {<<: *queue, spec: {}}

  - id: three-brokers
    summary: A production queue survives the loss of a broker.
    match: {group: messaging.example.com, kind: Queue, target: production}
    cel: {expression: object.spec.replicas >= 3, field: spec.replicas}
    message: With fewer than three brokers, one restart stops the queue.
    help: Set spec.replicas to 3 or more.
    examples:
      pass:
        - object: {<<: *queue, spec: {replicas: 3}}
      fail:
        - object: {<<: *queue, spec: {replicas: 1}}

  - id: dead-letter
    summary: A production queue keeps the messages that cannot be delivered.
    match: {group: messaging.example.com, kind: Queue, target: production}
    severity: warning
    requires: spec.deadLetter.queue
    message: A message that keeps failing is deleted without a trace.
    help: Name a queue for such messages in spec.deadLetter.queue.
    examples:
      pass:
        - object: {<<: *queue, spec: {deadLetter: {queue: failed}}}
      fail:
        - object: {<<: *queue, spec: {}}
