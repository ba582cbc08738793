"""Routes for refunds and transfers. A write answers 202 once it is committed."""

from typing import Any

from fastapi import Response

from daozhang.api.routing import AnyId, Service, answer, needs, new_router
from daozhang.model.access import Permission
from daozhang.model.requests import Id, RefundRequest, TransferRequest
from daozhang.model.views import Refund, Transfer

router = new_router("payouts")

_WRITES_REFUND: dict[str, Any] = {
    "openapi_extra": needs(Permission.REFUNDS_WRITE),
    "response_model": Refund,
    "status_code": 202,
}
_WRITES_TRANSFER: dict[str, Any] = {
    "openapi_extra": needs(Permission.TRANSFERS_WRITE),
    "response_model": Transfer,
    "status_code": 202,
}


@router.post("/v1/refunds", **_WRITES_REFUND)
async def create_refund(body: RefundRequest, service: Service) -> Response:
    """Reserve the amount and start the refund. Safe to repeat."""
    return answer(await service.refunds.create(body), 202)


@router.get(
    "/v1/refunds/{id:path}", openapi_extra=needs(Permission.REFUNDS_READ), response_model=Refund
)
async def get_refund(id: AnyId, service: Service) -> Response:
    return answer(await service.refunds.get(id))


@router.post("/v1/refunds/{id:path}/retry", **_WRITES_REFUND)
async def retry_refund(id: AnyId, service: Service) -> Response:
    """Send a failed refund again, where `failure.retryable` allows it."""
    return answer(await service.refunds.retry(id), 202)


@router.post("/v1/transfers", **_WRITES_TRANSFER)
async def create_transfer(body: TransferRequest, service: Service) -> Response:
    """Start a transfer, or queue it if it needs approval or the account is paused."""
    return answer(await service.transfers.create(body), 202)


@router.get(
    "/v1/transfers/{id}", openapi_extra=needs(Permission.TRANSFERS_READ), response_model=Transfer
)
async def get_transfer(id: Id, service: Service) -> Response:
    return answer(await service.transfers.get(id))


@router.post("/v1/transfers/{id}/cancel", **_WRITES_TRANSFER)
async def cancel_transfer(id: Id, service: Service) -> Response:
    """After the first send this only asks the channel, and the payee may get there first."""
    return answer(await service.transfers.cancel(id), 202)


@router.post("/v1/transfers/{id}/retry", **_WRITES_TRANSFER)
async def retry_transfer(id: Id, service: Service) -> Response:
    """Send a failed transfer again, where `failure.retryable` allows it."""
    return answer(await service.transfers.retry(id), 202)
