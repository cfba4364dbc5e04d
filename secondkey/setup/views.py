from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from secondkey.setup.shape import json_schema


@require_safe
def schema(request: HttpRequest) -> JsonResponse:
    return JsonResponse(json_schema(), json_dumps_params={"indent": 2})
