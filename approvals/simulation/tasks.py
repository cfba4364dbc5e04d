from celery import shared_task

from approvals.simulation import services
from core.background import periodic


@shared_task(name="approvals.simulation.tasks.run_simulation")
def run_simulation(simulation_id: str) -> None:
    services.run_simulation(simulation_id)


@periodic(5)
def sweep_simulations() -> None:
    services.sweep_simulations()
