"""Finding, creating and checking a cluster's topic."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.offset import OffsetRequest

from placelog.log.kafka.brokers import Brokers, Transient
from placelog.log.kafka.metadata import Metadata, MetadataRequest, parse_metadata
from placelog.log.kafka.url import Address
from placelog.model.rounds import Position
from placelog.runtime.errors import BadInput, NotFound, PlacelogError, Unavailable

logger = logging.getLogger(__name__)

MIN_MESSAGE_BYTES = 1_000_000  # the largest record that does not compress, and its framing
OLDEST, NEWEST = -2, -1
_BROKERS_ASKED = 3
_STRAGGLER_S = 0.25  # how long after one broker's answer we wait for the others'
_DENIED = (errors.TopicAuthorizationFailedError.errno, errors.ClusterAuthorizationFailedError.errno)
_NO_ZSTD = (errors.UnsupportedForMessageFormatError.errno, 76)  # aiokafka lacks UNSUPPORTED_COMPRESSION_TYPE
_NOT_SETTABLE = (errors.PolicyViolationError.errno, errors.InvalidConfigurationError.errno)


class Partition(NamedTuple):
    topic_id: str
    leader_id: int
    leader: Address


class Topic:
    def __init__(self, brokers: Brokers, name: str) -> None:
        self.name = name
        self._brokers = brokers
        self._where = f"The topic {name} on {brokers.name}"
        self._known: Sequence[Address] = ()
        self._asking: dict[Address, asyncio.Task[Metadata | PlacelogError]] = {}

    async def find(self) -> tuple[Metadata, Partition]:
        """Raises NotFound if the topic is missing."""
        found = await self._survey()
        if found.error_code == errors.UnknownTopicOrPartitionError.errno:
            raise NotFound(f"{self._brokers.name} has no topic {self.name}")
        if found.error_code:
            raise self.refusal(found.error_code, "find", "Describe")
        if not found.topic_id:
            raise BadInput(f"{self._brokers.name} gives topics no ids. Set inter.broker.protocol.version to 2.8 or up.")
        if found.leader not in found.brokers:
            raise Transient(f"{self._where} has no leader. Check the brokers.")
        return found, Partition(found.topic_id, found.leader, found.brokers[found.leader])

    async def locate(self) -> Partition:
        """A missing topic is created."""
        try:
            found, partition = await self.find()
        except NotFound:
            await self._create(await self._survey())
            raise self.changing() from None
        if found.partitions != 1:
            raise BadInput(
                f"{self._where} has {found.partitions} partitions, and its records need one order. "
                "Delete it, and create it again with --partitions 1."
            )
        return partition

    async def confirm(self, partition: Partition) -> None:
        """Requests name the topic and not its id, so ask the broker that answered which topic that was."""
        if (await self._describe(partition.leader)).topic_id != partition.topic_id:
            raise self.changing()

    async def offset(self, partition: Partition, which: int) -> int:
        """A consumer's own lookup would wait behind its fetch, and would create a missing topic."""
        response = await self._brokers.send(partition.leader, OffsetRequest(-1, 0, [(self.name, [(0, which)])]))
        _, code, _, offset, *_ = response.topics[0][1][0]
        if code:
            raise self.refusal(code, "find the offsets of", "Describe")
        return int(offset)

    async def bounds(self, partition: Partition) -> tuple[Position, Position]:
        first, end = await self.offset(partition, OLDEST), await self.offset(partition, NEWEST)
        await self.confirm(partition)
        return Position(partition.topic_id, first), Position(partition.topic_id, end)

    async def settings(self, partition: Partition) -> dict[str, str] | None:
        """None without the right to read them."""
        async with self._admin(partition.leader, "read the settings of") as admin:
            (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, self.name)])
        code, *_, entries = response.resources[0]
        if code and code not in _DENIED:
            raise self.refusal(code, "read the settings of", "DescribeConfigs")
        return None if code else {entry[0]: entry[1] or "" for entry in entries}

    async def check_settings(self, partition: Partition) -> None:
        if (settings := await self.settings(partition)) is None:
            logger.warning("Cannot check that the topic %s is not compacted: grant DescribeConfigs on it.", self.name)
            return
        if "compact" in settings.get("cleanup.policy", ""):
            fault, fix = "is compacted, which would drop records", "cleanup.policy=delete"
        elif int(settings.get("max.message.bytes") or MIN_MESSAGE_BYTES) < MIN_MESSAGE_BYTES:
            fault, fix = "would refuse large records", f"max.message.bytes={MIN_MESSAGE_BYTES}"
        else:
            return
        raise BadInput(f"{self._where} {fault}. Run kafka-configs.sh --alter --topic {self.name} --add-config {fix}")

    def changing(self) -> Transient:
        return Transient(f"{self._where} is being created or is changing its leader. Check the brokers.")

    def refusal(self, code: int, verb: str, right: str) -> Unavailable:
        """The error for a code in a response."""
        who, action, error = self._brokers.name, f"{verb} the topic {self.name}", errors.for_code(code)
        if code in _DENIED:
            iam = " (with MSK's IAM, also kafka-cluster:WriteDataIdempotently)" if right == "Write" else ""
            return Unavailable(f"{who} does not allow us to {action}. Grant the {right} right on the topic{iam}.")
        if error is errors.IllegalSaslStateError:  # aiokafka misses a refused token, so the next request is told
            return self._brokers.rejection(who)
        if code in _NO_ZSTD:
            return Unavailable(f"{who} takes no zstd, which placelog needs. Azure Event Hubs is not supported.")
        kind = Transient if error.retriable or error is errors.UnknownError else Unavailable
        cause = f"error {code}" if error is errors.UnknownError else error.message
        return kind(f"{who} could not {action}: {cause}. Check the brokers and the topic.")

    async def _describe(self, address: Address) -> Metadata:
        return parse_metadata(await self._brokers.send(address, MetadataRequest(self.name)))

    async def _survey(self) -> Metadata:
        if self._known:
            with suppress(Transient):
                return await self._newest_view(self._known)
        await self._newest_view(self._brokers.seeds)
        return await self._newest_view(self._known)

    async def _newest_view(self, addresses: Sequence[Address]) -> Metadata:
        """A broker that is cut off from the controller goes on answering as before, so no one broker is believed."""
        late = {task for task in self._asking.values() if not task.done()}
        self._asking = {address: task for address, task in self._asking.items() if task in late}
        for address in addresses:
            if address not in self._asking:
                self._asking[address] = self._brokers.spawn(self._view_or_error(address))
        tasks = [self._asking[address] for address in addresses]
        for answer in asyncio.as_completed(tasks):
            if isinstance(await answer, Metadata):
                break
        if waiting := {task for task in tasks if not task.done()} - late:
            await asyncio.wait(waiting, timeout=_STRAGGLER_S)
        answers = [task.result() for task in tasks if task.done()]
        if not (views := [view for view in answers if isinstance(view, Metadata)]):
            raise next(error for error in answers if isinstance(error, PlacelogError))
        votes = Counter(view.topic_id for view in views)
        found = max(views, key=lambda view: (votes[view.topic_id], view.leader_epoch))
        nodes = sorted(found.brokers, key=lambda node: (node not in found.replicas, node))
        self._known = [found.brokers[node] for node in nodes[:_BROKERS_ASKED]] or self._brokers.seeds
        return found

    async def _view_or_error(self, address: Address) -> Metadata | PlacelogError:
        try:
            return await self._describe(address)
        except PlacelogError as error:
            return error

    @asynccontextmanager
    async def _admin(self, address: Address, verb: str) -> AsyncIterator[Any]:
        admin = AIOKafkaAdminClient(**self._brokers.client_options(address))
        try:
            await admin.start()
            yield admin
        except (errors.KafkaError, TimeoutError):
            await self._describe(address)  # for the cause, which the admin client does not give
            raise self.refusal(errors.RequestTimedOutError.errno, verb, "") from None
        finally:
            self._brokers.stop_later(admin.close())

    async def _create(self, cluster: Metadata) -> None:
        if not cluster.brokers:
            raise Transient(f"{self._brokers.name} has no broker ready. Check the brokers.")
        replicas = min(3, len(cluster.brokers))
        needed = {"cleanup.policy": "delete", "max.message.bytes": "1048588"}
        durable = needed | {"min.insync.replicas": str(max(1, replicas - 1))}
        wanted = durable | {"unclean.leader.election.enable": "false"}
        async with self._admin(self._known[0], "create") as admin:
            for settings in (wanted, durable, needed):  # a hosted Kafka may keep the last two to itself
                response = await admin.create_topics([NewTopic(self.name, 1, replicas, topic_configs=settings)])
                _, code, *detail = response.topic_errors[0]
                if code not in _NOT_SETTABLE:
                    break
        if not code:
            logger.info("Created the topic %s with replication factor %d", self.name, replicas)
            if left := " and ".join(key for key in wanted if key not in settings):
                logger.warning("%s has the brokers' own %s, as they refused ours.", self._where, left)
        elif code != errors.TopicAlreadyExistsError.errno:
            if errors.for_code(code).retriable:
                raise self.refusal(code, "create", "Create")
            cause = "we lack the Create right" if code in _DENIED else " ".join(str(detail[0] or code).split())
            raise Unavailable(
                f"{self._brokers.name} has no topic {self.name} and did not create it: {cause.rstrip('.')}. Run "
                f"kafka-topics.sh --create --topic {self.name} --partitions 1 --config cleanup.policy=delete"
            )
