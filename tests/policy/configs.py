"""Configs from text, and a live engine under one."""

from pathlib import Path

from placelog.inputs.config import read_config
from placelog.inputs.documents import parse_documents
from placelog.model.facts import Sampled
from placelog.model.load import sample_of
from tests.engine.driver import Live

EXAMPLES = Path(__file__).parents[2] / "examples"


def loaded(text):
    return read_config(parse_documents(text, "c.yaml")[0])


def config(text):
    return loaded(text).require_honoured()


def trimaran(**args):
    """Each keyword is a plugin to score by alone, with its args."""
    enabled = ", ".join(f"{{name: {name}}}" for name in args)
    entries = ", ".join(f"{{name: {name}, args: {{{text}}}}}" for name, text in args.items())
    plugins = f"{{score: {{disabled: [{{name: '*'}}], enabled: [{enabled}]}}}}"
    profile = f"{{schedulerName: placelog, plugins: {plugins}, pluginConfig: [{entries}]}}"
    return f"kind: KubeSchedulerConfiguration\nprofiles: [{profile}]"


def live(text, *manifests):
    engine = Live(*manifests)
    engine.configure(config(text))
    return engine


def sample(engine, metric="cpu", **percents):
    values = {name: round(100 * percent) for name, percent in percents.items()}
    engine.watch(Sampled(sample_of(metric, engine.now_ms, values)))


def scores_of(decision, plugin):
    column = [name for name, _ in decision.explanation.weights].index(plugin)
    return {one.node: one.scores[column] for one in decision.explanation.candidates}
