"""librdkafka's own mock broker, on loopback."""

from confluent_kafka import Consumer, Producer

from tests.support.programs import wait_until


class Broker:
    def __init__(self):
        self._host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._host.list_topics(timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def transport(self, topic, **config):
        return {"type": "kafka", "topic": topic, "config": {"bootstrap.servers": self.address, **config}}

    def messages(self, topic, count):
        consumer = Consumer({"bootstrap.servers": self.address, "group.id": "test", "auto.offset.reset": "earliest"})
        consumer.subscribe([topic])
        found = []
        wait_until(lambda: found.extend(consumer.consume(count, 0.2)) or len(found) >= count)
        consumer.close()
        return found
