"""The one training loop: step, plot, validate and save, until the last step."""

import time
from collections.abc import Iterable
from contextlib import closing

from flaresynth.progress import Progress
from flaresynth.training.batches import Batch
from flaresynth.training.checkpoints import FINAL_WEIGHTS, Provenance, save_checkpoint
from flaresynth.training.config import TrainConfig
from flaresynth.training.data import Examples
from flaresynth.training.monitoring import Board, validate
from flaresynth.training.run_folder import LATEST_WEIGHTS, RunFolder
from flaresynth.training.trainer import Trainer


def lead(
    trainer: Trainer,
    batches: Iterable[Batch],
    val: Examples | None,
    config: TrainConfig,
    run: RunFolder,
    provenance: Provenance,
    progress: Progress,
) -> dict[str, float]:
    """The main process's loop; the others only step. Returns the last validation's scores."""

    def save_weights(name: str) -> None:
        origin = provenance.model_copy(update={"steps": trainer.steps_taken})
        save_checkpoint(run.path / name, trainer.average.state_dict(), config.network, origin)

    def save() -> None:
        save_weights(LATEST_WEIGHTS)  # first, as it refuses NaN
        run.save_state(trainer.state_dict())

    def score() -> dict[str, float]:
        if val is None:
            return {}
        scores, pictures = validate(trainer.average, val)
        board.plot(trainer.steps_taken, {f"val/{name}": value for name, value in scores.items()})
        board.show_validation(trainer.steps_taken, pictures)
        listed = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        progress.say(f"Step {trainer.steps_taken:,}: {listed}")
        return scores

    machine, saved = config.machine, time.monotonic()
    with (
        closing(Board(run.path / "tensorboard", trainer.steps_taken)) as board,
        progress.bar("Training", config.steps, "steps", done=trainer.steps_taken) as bar,
    ):
        for batch in batches:
            output, values = trainer.step(batch)
            step, last = trainer.steps_taken, trainer.steps_taken == config.steps
            board.add(values)
            bar.update()
            if last or step % machine.log_every == 0:
                bar.set_postfix_str(f"loss {board.plot_means(step)['loss/total']:.4f}", False)
            due = last or step % machine.validate_every == 0
            if due or time.monotonic() - saved >= machine.save_seconds:
                save()
                saved = time.monotonic()
            if due:
                board.show_batch(step, batch, output)
                if not last:
                    score()
        save_weights(FINAL_WEIGHTS)
        return score()
