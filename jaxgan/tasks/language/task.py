"""Training a character LSTM: one update a step."""

import functools
import math
import string

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from jaxgan.data.text.tokens import OPENING
from jaxgan.devices import Devices, Tree
from jaxgan.flops import flops_of
from jaxgan.models.lstm import CharLSTM
from jaxgan.tasks import base, schedules
from jaxgan.tasks.base import Batch, Facts, Metrics, Rates, State, Weights
from jaxgan.tasks.language import corpus, evaluation
from jaxgan.tasks.language.model import LanguageModel
from jaxgan.tasks.language.optimizer import build_optimizer
from jaxgan.tasks.player import Player


class LanguageTask(base.Task):
    inference_player = "model"
    input_keys = ("batch_size", "data.window")
    example_unit = "windows"
    first_weights_keys = ("warm_start", "model.embedding_gain")

    def __init__(self, config: ConfigDict, facts: Facts, devices: Devices) -> None:
        super().__init__(config, facts, devices)
        self.network = CharLSTM(len(facts["vocabulary"]), dtype=self.dtype, **config.model)
        self.optimizer = build_optimizer(config.optimizer, self._rate(self.rates()))
        self.schedule_depends_on_steps = schedules.depends_on_steps(config.optimizer)
        characters = facts.get("training_characters", math.inf)
        self.epoch_steps = characters / (config.batch_size * config.data.window)

    @staticmethod
    def open_data(config: ConfigDict) -> corpus.TrainingText:
        return corpus.TrainingText(config)

    @classmethod
    def reopen_data(cls, config: ConfigDict, facts: Facts) -> corpus.TrainingText:
        return corpus.TrainingText(config, facts)

    @staticmethod
    def assumed_facts(config: ConfigDict) -> Facts:
        return {"vocabulary": "".join(sorted(string.printable))}

    def describe_data(self) -> str:
        return (
            f"{self.facts['training_characters']:,} characters, with a vocabulary of "
            f"{len(self.facts['vocabulary']):,}, from {self.config.data.source or 'Shakespeare'}"
        )

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        ids = jax.ShapeDtypeStruct((self.config.batch_size, self.config.data.window), jnp.int32)
        return {"source": ids, "target": ids}

    def init_state(self, key: jax.Array) -> State:
        variables = self.network.init(key, jnp.zeros((1, 1), jnp.int32))
        return {self.inference_player: Player.create(variables, self.optimizer)}

    def warm_start(self, players: dict[str, Weights], facts: Facts) -> dict[str, Weights]:
        """Known characters keep their weights. New ones start as an average but rare character."""
        places = [facts["vocabulary"].find(each) for each in self.facts["vocabulary"]]

        def renumber(rows: np.ndarray, new: np.ndarray) -> np.ndarray:
            return np.concatenate([rows, [new]])[places]  # `find` gives -1 for a new character.

        params = players[self.inference_player]["params"]
        table = params["embedding"]
        kernel, bias = params["logits"]["kernel"], params["logits"]["bias"]
        logits = {
            "kernel": renumber(kernel.T, kernel.mean(axis=1)).T,
            "bias": renumber(bias, bias.min()),
        }
        changed = {"embedding": renumber(table, table.mean(axis=0)), "logits": logits}
        return {self.inference_player: {"params": params | changed}}

    def schedule(self) -> list[base.Update]:
        return [base.Update(self.inference_player, self._update, takes_rates=True)]

    def rates(self) -> Rates:
        return {"peak": self.config.optimizer.learning_rate}

    def _rate(self, rates: Rates) -> optax.Schedule:
        return schedules.rate_schedule(self.config.optimizer, self.config.steps, **rates)

    def loss(self, params: Tree, batch: Batch, key: jax.Array) -> jax.Array:
        """Mean cross-entropy in nats."""
        logits = self.network.apply(
            {"params": params}, batch["source"], train=True, rngs={"dropout": key}
        )
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch["target"]).mean()

    def _update(
        self, state: State, batch: Batch, key: jax.Array, rates: Rates | None = None
    ) -> tuple[State, Metrics]:
        player, rate = state[self.inference_player], self._rate(rates or self.rates())
        loss, gradients = jax.value_and_grad(self.loss)(player.params, batch, key)
        metrics = {"loss": loss, "learning_rate": jnp.asarray(rate(player.update_count))}
        gradients = self.devices.constrain_gradients(gradients, self.config.shard_parameters)
        player = player.apply_gradients(gradients, build_optimizer(self.config.optimizer, rate))
        return {self.inference_player: player}, metrics

    def evaluation_flops(self) -> float:
        settings, weights = self.config.eval, self.state_shapes[self.inference_player].variables
        window = jax.ShapeDtypeStruct((1, settings.context + settings.span), "int32")
        return (
            settings.max_characters / settings.span * flops_of(self.network.apply, weights, window)
        )

    def evaluator(self) -> base.Evaluator | None:
        ids = corpus.evaluation_ids(self.config, self.facts)
        if ids is None:
            return None
        evaluate = functools.partial(
            evaluation.score,
            network=self.network,
            ids=ids,
            opening=self.facts["vocabulary"].index(OPENING),
            settings=self.config.eval,
            devices=self.devices,
        )
        text = self.config.data.eval_source or "the held-out part of the text"
        return base.Evaluator(
            evaluate,
            "eval/loss",
            reference=f"{len(ids):,} characters of {text}",
            baselines=lambda: {"chance": math.log(len(self.facts["vocabulary"]))},
        )

    def preview(self, weights: Weights) -> base.Report:
        settings = self.config.eval
        sample = self.model(weights).sample(
            settings.prompt,
            length=settings.sample_length,
            temperature=settings.temperature,
            seed=self.config.seed,
        )
        return base.Report(texts={"sample": sample})

    def model(self, weights: Weights) -> LanguageModel:
        return LanguageModel(self, weights, self.network)
