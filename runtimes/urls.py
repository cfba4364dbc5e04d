from core.api import route
from runtimes.api import Executions

api = [route("executions", Executions, "api-executions")]
