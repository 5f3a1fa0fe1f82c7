"""Signatures on all that crosses a Temporal which strangers can reach.

A payload is signed for one workflow id and, if it is an activity's, for that activity. A header says which type of
workflow the id stands for. So a stranger can at most repeat a step that we asked for, and every step is safe to repeat.
Nothing is encrypted, since only ids and counts cross Temporal and an operator needs to read them.
"""

import hmac
import json
import re
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NoReturn, Self

from temporalio import client, converter, worker, workflow
from temporalio.api.common.v1 import Payload
from temporalio.exceptions import ApplicationError

from runtime.settings import settings

_SIGNATURE = "shipworthy-signature"
# A Schedule signs once, and Temporal then adds each tick's time to the workflow's id.
_TICK = re.compile(r"-\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")


def _signature(purpose: str, workflow_id: str | None, name: str | None, content: bytes = b"") -> bytes:
    subject = json.dumps(["temporal", purpose, _TICK.sub("", workflow_id or ""), name]).encode()
    return hmac.digest(settings().secret_key.get_secret_value().encode(), subject + content, "sha256")


def _require(given: bytes, expected: bytes) -> None:
    if not hmac.compare_digest(given, expected):
        raise ApplicationError("This does not come from Shipworthy.", type="Unsigned", non_retryable=True)


class SigningConverter(converter.DefaultPayloadConverter):
    _workflow_id: str | None = None
    _activity: str | None = None

    def with_context(self, context: converter.SerializationContext) -> Self:
        bound = copy(self)
        bound._workflow_id = getattr(context, "workflow_id", None)
        bound._activity = getattr(context, "activity_type", None)
        return bound

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        payloads = super().to_payloads(values)
        for payload in payloads:
            payload.metadata[_SIGNATURE] = self._signature_of(payload)
        return payloads

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        for payload in payloads:
            _require(payload.metadata.get(_SIGNATURE, b""), self._signature_of(payload))
        return super().from_payloads(payloads, type_hints)

    def _signature_of(self, payload: Payload) -> bytes:
        purpose = f"payload {payload.metadata.get('encoding', b'').hex()}"
        return _signature(purpose, self._workflow_id, self._activity, payload.data)


def _vouching(headers: Mapping[str, Payload] | None, workflow_id: str, workflow_type: str) -> dict[str, Payload]:
    signature = _signature("start", workflow_id, workflow_type)
    return {**(headers or {}), _SIGNATURE: Payload(metadata={"encoding": b"binary/plain"}, data=signature)}


def _vouched(schedule: client.Schedule) -> None:
    if isinstance(action := schedule.action, client.ScheduleActionStartWorkflow):
        action.headers = _vouching(action.headers, action.id, action.workflow)


class SignedStarts(client.Interceptor, worker.Interceptor):
    """A worker takes this from its client."""

    def intercept_client(self, inner: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _FromClient(inner)

    def workflow_interceptor_class(
        self, call: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _IntoWorkflow


class _FromClient(client.OutboundInterceptor):
    async def start_workflow(self, call: client.StartWorkflowInput) -> client.WorkflowHandle[Any, Any]:
        call.headers = _vouching(call.headers, call.id, call.workflow)
        return await super().start_workflow(call)

    async def create_schedule(self, call: client.CreateScheduleInput) -> client.ScheduleHandle:
        _vouched(call.schedule)
        return await super().create_schedule(call)

    async def update_schedule(self, call: client.UpdateScheduleInput) -> None:
        updater = call.updater

        def vouched(found: client.ScheduleUpdateInput) -> Any:
            if isinstance(update := updater(found), client.ScheduleUpdate):
                _vouched(update.schedule)
            return update

        call.updater = vouched
        await super().update_schedule(call)


class _IntoWorkflow(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_FromWorkflow(outbound))

    async def execute_workflow(self, call: worker.ExecuteWorkflowInput) -> Any:
        info = workflow.info()
        _require(
            call.headers.get(_SIGNATURE, Payload()).data, _signature("start", info.workflow_id, info.workflow_type)
        )
        return await super().execute_workflow(call)


class _FromWorkflow(worker.WorkflowOutboundInterceptor):
    async def start_child_workflow(
        self, call: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        call.headers = _vouching(call.headers, call.id, call.workflow)
        return await super().start_child_workflow(call)

    def continue_as_new(self, call: worker.ContinueAsNewInput) -> NoReturn:
        info = workflow.info()
        call.headers = _vouching(call.headers, info.workflow_id, call.workflow or info.workflow_type)
        super().continue_as_new(call)


def client_options() -> dict[str, Any]:
    signing = converter.DataConverter(payload_converter_class=SigningConverter)
    return {"data_converter": signing, "interceptors": [SignedStarts()]}
