"""Finding, creating and checking a cluster's topic."""

import logging

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest

from placelog.log.kafka.brokers import ANSWER_S, Brokers, Transient
from placelog.log.kafka.metadata import Metadata, MetadataRequest, parse_metadata
from placelog.log.kafka.url import Address
from placelog.runtime.errors import BadInput, Unavailable

logger = logging.getLogger(__name__)

MIN_MESSAGE_BYTES = 1_000_000  # the largest record that does not compress, and its framing
_TOPIC_RESOURCE = 2
_DENIED = (errors.TopicAuthorizationFailedError.errno, errors.ClusterAuthorizationFailedError.errno)


class Topic:
    def __init__(self, brokers: Brokers, name: str) -> None:
        self.name = name
        self._brokers = brokers
        self._candidates = list(brokers.seeds)

    async def describe(self, address: Address) -> Metadata:
        return parse_metadata(await self._brokers.send(address, MetadataRequest(self.name)))

    async def locate(self) -> tuple[str, Address]:
        """The topic's id and its leader. A missing topic is created."""
        found = await self._ask_any_broker()
        if found.error_code == errors.UnknownTopicOrPartitionError.errno:
            await self._create(found)
            found = await self._ask_any_broker()
        if found.error_code:
            raise self._brokers.refusal(found.error_code, f"find the topic {self.name}", "Describe")
        if len(found.leaders) != 1:
            raise BadInput(
                f"The topic {self.name} on {self._brokers.name} has {len(found.leaders)} partitions, and facts need "
                "one order. Delete it, and create it again with --partitions 1."
            )
        if not found.topic_id:
            raise BadInput(f"{self._brokers.name} gives topics no ids. Set inter.broker.protocol.version to 2.8 or up.")
        if found.leaders[0] not in found.brokers:
            raise Transient(f"The topic {self.name} on {self._brokers.name} has no leader. Check the brokers.")
        return found.topic_id, found.brokers[found.leaders[0]]

    async def check_settings(self, address: Address) -> None:
        request = DescribeConfigsRequest([(_TOPIC_RESOURCE, self.name, ["cleanup.policy", "max.message.bytes"])])
        code, _, _, _, entries = (await self._brokers.send(address, request)).resources[0]
        if code in _DENIED:
            logger.warning("Cannot check that the topic %s is not compacted: grant DescribeConfigs on it.", self.name)
            return
        if code:
            raise self._brokers.refusal(code, f"read the settings of {self.name}", "DescribeConfigs")
        settings = {entry[0]: entry[1] for entry in entries}
        if "compact" in (settings.get("cleanup.policy") or ""):
            fault, fix = "is compacted, which would drop facts", "cleanup.policy=delete"
        elif int(settings.get("max.message.bytes") or MIN_MESSAGE_BYTES) < MIN_MESSAGE_BYTES:
            fault, fix = "would refuse large facts", f"max.message.bytes={MIN_MESSAGE_BYTES}"
        else:
            return
        raise BadInput(
            f"The topic {self.name} on {self._brokers.name} {fault}. "
            f"Run kafka-configs.sh --alter --topic {self.name} --add-config {fix}"
        )

    async def _ask_any_broker(self) -> Metadata:
        failures: dict[Address, Transient] = {}
        for address in list(self._candidates):
            # A broker that hangs goes to the back, even if the caller's deadline ends this search.
            self._candidates = [*(other for other in self._candidates if other != address), address]
            try:
                found = await self.describe(address)
            except Transient as error:
                failures[address] = error
            else:
                self._candidates = list(dict.fromkeys([address, *self._brokers.seeds, *found.brokers.values()]))
                return found
        # The same outage must give the same message, whichever broker was tried first.
        raise failures[self._brokers.seeds[0]]

    async def _create(self, cluster: Metadata) -> None:
        if not cluster.brokers:
            raise Transient(f"{self._brokers.name} has no broker ready. Check the brokers.")
        replicas = min(3, len(cluster.brokers))
        settings = {
            "cleanup.policy": "delete",
            "min.insync.replicas": str(max(1, replicas - 1)),
            "unclean.leader.election.enable": "false",
            "max.message.bytes": "1048588",
        }
        request = CreateTopicsRequest(
            [(self.name, 1, replicas, [], list(settings.items()))], int(ANSWER_S * 1000), False
        )
        controller = cluster.brokers.get(cluster.controller) or next(iter(cluster.brokers.values()))
        _, code, *detail = (await self._brokers.send(controller, request, ANSWER_S)).topic_errors[0]
        if not code:
            logger.info("Created the topic %s with replication factor %d", self.name, replicas)
        elif code != errors.TopicAlreadyExistsError.errno:
            if errors.for_code(code).retriable:
                raise self._brokers.refusal(code, f"create the topic {self.name}", "Create")
            cause = "we lack the Create right" if code in _DENIED else " ".join(str(detail[0] or code).split())
            raise Unavailable(
                f"{self._brokers.name} has no topic {self.name} and did not create it: {cause.rstrip('.')}. Run "
                f"kafka-topics.sh --create --topic {self.name} --partitions 1 --config cleanup.policy=delete"
            )
