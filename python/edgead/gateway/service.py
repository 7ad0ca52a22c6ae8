"""`edgead run`: one thread that drains, scores, commits, publishes and acknowledges."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import msgspec

from edgead.align.clock import MOST_SKEW
from edgead.data.errors import EdgeadError
from edgead.gateway import systemd
from edgead.gateway.checkpoints import Checkpoints
from edgead.gateway.commands import apply_commands
from edgead.gateway.config import Config, LearningConfig, Publish
from edgead.gateway.devices import Registry
from edgead.gateway.diagnostics import Diagnostics
from edgead.gateway.feed import Feed
from edgead.gateway.folders import label_of, leave_note
from edgead.gateway.homeassistant import Discovery
from edgead.gateway.learner_store import LearnerStore
from edgead.gateway.learning import Learning
from edgead.gateway.ledger import Ledger
from edgead.gateway.model_swap import follow_models
from edgead.gateway.notices import Notices
from edgead.gateway.notifications import Notifier, load_destinations
from edgead.gateway.site import Site
from edgead.gateway.unlearning import Unlearning
from edgead.gateway.view import GatewayView, Progress
from edgead.incidents.alerts import VERSION
from edgead.incidents.rules import Rules
from edgead.incidents.silence import SWEEP_EVERY
from edgead.mqtt.client import Message
from edgead.mqtt.connection import BATCH_BYTES, Connection
from edgead.mqtt.endpoint import BrokerError, Link, Will
from edgead.mqtt.pace import Pacer
from edgead.mqtt.receipts import Receipts
from edgead.mqtt.topics import status_topic
from edgead.storage.history import History, HistoryConfig
from edgead.storage.locate import leave_link
from edgead.storage.outbox import Outbox
from edgead.storage.page_link import leave_page_link
from edgead.storage.store import Store
from edgead.storage.tables import StoredIdentity, StoredRules
from edgead.web.server import parse_address, serve

log = logging.getLogger(__name__)

IDLE_WAIT = 0.2
STATUS_EVERY = 10.0
SAVE_WITHIN = 2.0
FLUSH_WITHIN = 0.6
"""Each for the last alerts, the status and notifications. A stop takes under 5 s in all."""
_START_WITHIN = 30.0
_LONGEST_TURN = 1.0
"""Beyond this it was we who paused, and no device is to be missed for it."""


def load_feeds(
    config: Config, state: Path, offer: Publish = lambda _topic, _payload: None
) -> list[Feed]:
    """Check all that can be checked without a broker, and write nothing. Errors name the feed."""
    config.broker.endpoint()
    parse_address(config.http)
    feeds = []
    for number, feed in enumerate(config.feeds, 1):
        try:
            feeds.append(Feed(feed, config, state, offer))
        except EdgeadError as error:
            if len(config.feeds) == 1:
                raise
            raise type(error)(f"feed[{number}]: {error}") from None
    return feeds


class Gateway:
    """Ready to `run` once made. `stop`, `reload` and `view` are for any thread."""

    def __init__(self, config: Config) -> None:
        state = config.state_folder
        feeds = load_feeds(config, state, lambda *message: self._connection.offer(*message))
        destinations = load_destinations(config.notify)
        with ExitStack() as resources:
            self._store = store = Store(state)
            resources.callback(store.close)
            for feed in feeds:
                feed.shelve()
            store.put(StoredRules("gateway", Rules(alarms=config.alarms, sensors=config.sensors)))
            identity = store.get(StoredIdentity, "gateway")
            label = label_of(config.broker, config.filters)
            if not (config.state or config.name):
                label = store.path.parent.name
                leave_note(store.path.parent, config.broker, config.filters)
            leave_link(store.path.parent)
            default_name = identity.name if identity else f"{socket.gethostname()}-{label}"
            self.name = name = config.name or default_name
            self._filters = config.filters
            self._status_topic = status_topic(name, config.prefix)
            will = {"version": VERSION, "gateway": name, "status": "offline"}
            self._connection = connection = Connection(
                config.broker.endpoint(),
                self._filters,
                unsubscribe=sorted({*(identity.filters if identity else ())} - {*self._filters}),
                retained_from=f"{config.prefix}/state/",
                client_id=f"edgead-{name}",
                persistent=True,
                will=Will(self._status_topic, msgspec.json.encode(will)),
            )
            resources.callback(connection.close)
            self._outbox = outbox = Outbox(store, connection)
            registry = Registry(config.limits.devices)
            ledger = Ledger(
                store, outbox, name, config.prefix, registry.devices, config, config.limits.devices
            )
            self._notifier = Notifier(store, name, destinations)
            ledger.on_alert = self._notifier.add
            discovery = None
            if config.home_assistant:
                discovery = Discovery(outbox, ledger, name, config.prefix, config.home_assistant)
            diagnostics = Diagnostics(Notices(store, outbox, name, config.prefix))
            diagnostics.notices.on_notice = self._notifier.add_notice
            history = None
            if config.history:
                bounds = HistoryConfig() if config.history is True else config.history
                history = History(store.path.parent, bounds)
            unlearning = Unlearning(store, ledger.tracker, registry.devices)
            room = LearningConfig() if isinstance(config.learning, bool) else config.learning
            learning = Learning(LearnerStore(store), ledger, room.megabytes)
            site = Site(
                feeds, registry, ledger, diagnostics, discovery, history, unlearning, learning
            )
            self._site = site
            self._receipts = Receipts(store.path.parent)
            resources.callback(self._receipts.close)
            self._checkpoints = Checkpoints(site, store, self._receipts, config.checkpoint_every)
            self._checkpoints.restore()
            self._redeliveries = self._checkpoints.redeliveries
            self._progress = Progress()
            self._pace = Pacer(self._progress.started)
            self.view = GatewayView(
                name,
                site,
                connection,
                store,
                outbox,
                self._notifier,
                self._pace,
                self._progress,
                config.device_metrics,
            )
            server = serve(config.http, self.view)
            if server:
                resources.callback(server.stop)
            leave_page_link(store.path.parent, server.link if server else None)
            resources.callback(leave_page_link, store.path.parent, None)
            self.http_url = server.url if server else None
            self._resources = resources.pop_all()
        self._has_run_before = identity is not None
        self._listening = threading.Event()
        self._stopping = self._reloading = self._status_pending = False
        self._link: Link | None = None
        self._connections_seen = self._absences = 0
        self._epoch = time.time() - time.monotonic()
        self._next_housekeeping = self._next_status = 0.0
        self._was_healthy = self._may_be_stale = True

    def stop(self) -> None:
        self._stopping = True

    def reload(self) -> None:
        """Read the model files again."""
        self._reloading = True

    def run(self) -> None:
        """Serve until `stop`. Raises BrokerError only if the broker turns us down at the start."""
        with self._resources:
            systemd.notify("READY=1")
            while not self._stopping:
                self._turn()
            systemd.notify("STOPPING=1")
            self._shut_down()

    @contextmanager
    def running(self) -> Iterator[Self]:
        """Run on a thread. Entered once subscribed; stopped on the way out."""
        with ThreadPoolExecutor(1, "gateway") as thread:
            loop = thread.submit(self.run)
            try:
                deadline = time.monotonic() + _START_WITHIN
                while not self._listening.wait(0.05):
                    if loop.done() or time.monotonic() > deadline:
                        raise self._connection.problem or BrokerError("the broker does not answer")
                yield self
            finally:
                self.stop()
                loop.result()

    def _turn(self) -> None:
        connection, progress = self._connection, self._progress
        messages = connection.poll(IDLE_WAIT)
        now = time.monotonic()
        listened = min(now - progress.turned, _LONGEST_TURN)
        self._site.silence.advance(listened, connection.connected, self._pace.behind)
        progress.turned = now
        self._follow_broker()
        self._site.take(self._new(messages, now), self._wall_time())
        progress.messages += len(messages)
        if now >= self._next_housekeeping:
            self._next_housekeeping = now + SWEEP_EVERY
            self._do_housekeeping(now)
        self._settle()
        version = connection.link.version if connection.link else "5"
        heavy = connection.batch_bytes > BATCH_BYTES
        rest = self._pace.rest_after(len(messages), heavy, version, now)
        if (rest := rest - (time.monotonic() - now)) > 0:
            time.sleep(rest)

    def _wall_time(self) -> float:
        wall, before = time.time(), self._epoch
        self._epoch = wall - time.monotonic()
        if abs(self._epoch - before) > MOST_SKEW:
            self._site.skew.begin_again()
        return wall

    def _follow_broker(self) -> None:
        connection, link = self._connection, self._connection.link
        # A resumed session's backlog can arrive ahead of the answer to our subscription.
        is_new = link is not None and link is not self._link
        if link and is_new:
            self._link = link
            self._redeliveries.expect(link.resumed)
        if connection.absences != self._absences or (link and is_new and not link.resumed):
            self._absences, self._may_be_stale = connection.absences, True
            self._outbox.take_back()
            self._status_pending = False  # it may have been recalled with the rest
        if link and connection.connections != self._connections_seen:
            self._on_connected(link)
        retained, connection.retained = connection.retained, []
        for message in retained:
            self._site.ledger.audit(message.payload, time.time())

    def _new(self, messages: list[Message], now: float) -> list[Message]:
        if not messages:
            return messages
        self._progress.last_message = now
        new = self._redeliveries.sift(messages)
        if len(new) < len(messages):
            self._site.drops.counts["redelivered"] += len(messages) - len(new)
        return new

    def _on_connected(self, link: Link) -> None:
        is_first, self._connections_seen = not self._connections_seen, self._connection.connections
        if is_first:
            filters, broker = ", ".join(self._filters), self._connection.endpoint.name
            log.info("%s listens to %s on %s (MQTT %s)", self.name, filters, broker, link.version)
            self._store.put(StoredIdentity("gateway", self.name, self._filters))
            self._store.commit()
            for shortcoming in self._connection.shortcomings:
                log.warning("%s", shortcoming)
        if not link.resumed and (self._has_run_before or not is_first):
            log.warning(
                "the broker had lost our session, and with it any readings sent meanwhile; "
                "turn its persistence on"
            )
        if self._may_be_stale:
            self._may_be_stale = False
            self._site.republish()
        self._next_status = self._next_housekeeping = 0.0
        self._listening.set()

    def _settle(self) -> None:
        """A change reaches the disk before it is sent and before its reading is acknowledged."""
        if self._site.changed:
            self._checkpoints.save_changed()
            self._store.commit()
        elif self._outbox.has_news:
            self._store.commit()
        self._receipts.write()
        self._outbox.deliver()
        self._notifier.deliver(time.monotonic())
        self._connection.acknowledge()

    def _do_housekeeping(self, now: float) -> None:
        site = self._site
        asked, self._reloading = self._reloading, False
        follow_models(site, asked)
        apply_commands(self._store, site)
        site.sweep()
        if site.history:
            site.history.write_if_due(site.now)
        self._checkpoints.save_some(now - self._progress.started)
        if not site.changed:  # or else all goes into the one commit that follows
            self._store.commit(durable=False)
        self._report(now)
        systemd.notify("WATCHDOG=1")

    def _report(self, now: float) -> None:
        if not self._connection.connected or self._status_pending:
            return
        health = self.view.health()
        if health.ok != self._was_healthy:
            self._was_healthy, self._next_status = health.ok, now
            log.warning("%s", "; ".join(health.problems) or "healthy again")
        if now >= self._next_status:
            self._next_status, self._status_pending = now + STATUS_EVERY, True
            self._publish_status(online=True)

    def _publish_status(self, online: bool) -> None:
        def settled(refusal: str | None) -> None:
            self._status_pending = False
            self._progress.refusals = {self._status_topic: refusal} if refusal else {}

        status, encode = self.view.status(online), msgspec.json.encode
        self._connection.publish(
            self._status_topic, encode(status), True, settled, encode(status.brief())
        )

    def _shut_down(self) -> None:
        for feed in self._site.feeds:
            self._site.score(feed)
        if self._site.history:
            self._site.history.write(self._site.now)
        self._checkpoints.save_all(time.monotonic() + SAVE_WITHIN)
        self._store.commit(insist=True)
        connection, deadline = self._connection, time.monotonic() + FLUSH_WITHIN
        while connection.connected and time.monotonic() < deadline:
            self._outbox.deliver()
            if not connection.backlog:
                break
            connection.flush(0.1)
        if connection.connected:
            self._publish_status(online=False)
            connection.flush(FLUSH_WITHIN)
        self._notifier.finish(FLUSH_WITHIN)
        self._store.commit(insist=True)
        log.info("stopped after %d messages", self._progress.messages)
