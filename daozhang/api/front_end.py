"""The route for merchants who open the wallet from their own front end."""

from fastapi import Response

from daozhang.api.routing import Service, answer, needs, new_router
from daozhang.model.access import Permission
from daozhang.model.front_end import BuyerNotice, FrontEndResult
from daozhang.model.requests import Id

router = new_router("payments")


@router.post(
    "/v1/payments/{id}/result",
    openapi_extra=needs(Permission.PAYMENTS_WRITE),
    response_model=BuyerNotice,
)
async def report_result(id: Id, body: FrontEndResult, service: Service) -> Response:
    """Take what the wallet told the front end, ask the channel, and say what to tell the buyer."""
    return answer(await service.cashier.hear(id, body))
