"""`placelog stream`: decisions and their outcomes on a Kafka topic."""
