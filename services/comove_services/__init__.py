"""The services: stages that turn messages into messages, and the runtime that drives them."""
