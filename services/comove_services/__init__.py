"""The services: stages that turn messages into messages, and the runners that drive them."""
