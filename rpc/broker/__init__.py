"""What we need of RabbitMQ that oslo.messaging does not offer. Every private hook is here."""
