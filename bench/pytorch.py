"""Times torch.compile(backend="xrt") beside eager mode and Inductor, and prints a Markdown table.

Each engine has a process to itself, so that its first result pays for its own imports and finds
every cache empty. The processes then take turns at the same calls, so that they meet the same
machine. It needs transformers and timm, and a C++ compiler for Inductor.
"""

import argparse
import ctypes
import gc
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

# A text's batch size and length, or an image's batch size and side.
SIZES = {"MiniLM": [(1, 24), (8, 64)], "distilgpt2": [(1, 32)], "resnet18": [(1, 224), (8, 224)]}
USUAL = [*SIZES]
SIZES["generation"] = [(1, 8)]  # by distilgpt2, with its cache
GREEDY = {"min_new_tokens": 16, "max_new_tokens": 16, "do_sample": False, "pad_token_id": 0}
ENGINES = {
    "eager": None,
    "Inductor": {"backend": "inductor", "options": {"freezing": True}},
    "XRT": {"backend": "xrt", "options": {"freeze": True, "strict": True}},
    "XRT, unfrozen": {"backend": "xrt", "options": {"strict": True}},
}
SECONDS_A_TURN = 0.3
SECONDS_TO_FALL_ASLEEP = 0.25  # the last engine's threads spin for up to 0.2 s


def load(name, options):
    """The model as a function of one tensor. The GPU's machine may have no network."""
    if name == "resnet18":
        import timm

        return timm.create_model("resnet18.a1_in1k", pretrained=not options.random)
    import transformers as hf

    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    if name == "MiniLM":
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        if options.random:
            return hf.BertModel(hf.BertConfig(**sizes))
        return hf.BertModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    if options.random:
        return hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=6))
    return hf.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")


def let_inductor_vectorise():
    """conda's PyTorch does not link SLEEF, without which Inductor falls back on scalar code."""
    if (sleef := Path(sys.prefix, "lib", "libsleef.so")).exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = str(sleef)
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        raise RuntimeError("Inductor found no vector instructions, and would be unfairly slow")


class Engine:
    def __init__(self, name, options):
        import torch

        self.torch, self.name, self.options = torch, name, options
        torch.set_grad_enabled(False)
        torch.backends.cudnn.conv.fp32_precision = "ieee"
        if name == "Inductor":
            let_inductor_vectorise()
        if ENGINES[name]:  # what a process pays once, such as Inductor's headers, is not timed
            torch.compile(lambda x: x.sin() + 1, **ENGINES[name])(torch.ones(64).to(options.device))

    def load(self, model):
        self.torch.manual_seed(0)
        self.model, self.is_text = load(model, self.options).eval(), model != "resnet18"
        self.generates = model == "generation"
        self.model.to(self.options.device)

    def start(self, batch, size):
        """Compiles for these sizes. Returns the time to the first result, and that result."""
        torch = self.torch
        torch.manual_seed(0)
        torch.compiler.reset()
        x = (
            torch.randint(5000, (batch, size))
            if self.is_text
            else torch.randn(batch, 3, size, size)
        )
        self.x, settings = x.to(self.options.device), ENGINES[self.name]
        self.model(self.x)  # the weights come off the disk at their first use
        self.run = torch.compile(self.model, **settings) if settings else self.model
        if self.generates:
            if settings:
                self.model.forward = torch.compile(self.model.forward, dynamic=True, **settings)
            self.run = lambda x: self.model.generate(x, **GREEDY)
        gc.collect()  # or whichever engine comes to it pays for the garbage of the imports
        begin = time.perf_counter()
        result = self.call()
        return time.perf_counter() - begin, (result[0] if self.is_text else result).cpu().numpy()

    def call(self):
        result = self.run(self.x)
        if self.x.is_cuda:
            self.torch.cuda.synchronize()
        return result

    def time(self):
        self.call()
        marks = [time.perf_counter()]
        while len(marks) < 3 or marks[-1] - marks[0] < SECONDS_A_TURN:
            self.call()
            marks.append(time.perf_counter())
        return [end - begin for begin, end in itertools.pairwise(marks)]


def serve(name, options, pipe):
    engine = Engine(name, options)
    for method, *arguments in iter(pipe.recv, None):
        pipe.send(getattr(engine, method)(*arguments))


def start_process(name, options):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(name, options, theirs), daemon=True).start()
    return ours


def ask(pipe, *request):
    time.sleep(SECONDS_TO_FALL_ASLEEP)
    pipe.send(request)
    return pipe.recv()


def measure(pipes, size, rounds):
    """Seconds to the first result, and for a call."""
    started = {name: ask(pipe, "start", *size) for name, pipe in pipes.items()}
    expected = started["eager"][1]
    for name, (_, result) in started.items():
        if not abs(result - expected).max() <= 1e-3 * abs(expected).max():
            raise RuntimeError(f"{name} gave another result than eager mode")
    calls = {name: [] for name in pipes}
    for _ in range(rounds):
        for name, pipe in pipes.items():
            calls[name] += ask(pipe, "time")
    return (
        {name: seconds for name, (seconds, _) in started.items()},
        {name: statistics.median(seconds) for name, seconds in calls.items()},
    )


def row(model, size, first, call):
    best = min(call["eager"], call.get("Inductor", call["eager"]))
    cells = [model, "{} x {}".format(*size)]
    cells += [f"{call[name] * 1e3:.2f}" if name in call else "-" for name in ENGINES]
    cells += [f"{best / call['XRT']:.2f}", f"{call['eager'] / call['XRT, unfrozen']:.2f}"]
    cells += [" / ".join(f"{first[name]:.1f}" for name in ("Inductor", "XRT") if name in first)]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SIZES, default=USUAL)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--random", action="store_true", help="random weights, with no download")
    parser.add_argument("--no-inductor", action="store_true")
    options = parser.parse_args()
    names = [name for name in ENGINES if not (options.no_inductor and name == "Inductor")]
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TRITON_CACHE_DIR=cache, XRT_CACHE_DIR="")
        pipes = {name: start_process(name, options) for name in names}
        print(
            f"| Model | Size | {' | '.join(f'{name} (ms)' for name in ENGINES)} | Ratio, frozen "
            "| Ratio, unfrozen | First result, Inductor / XRT (s) |\n|---|---|" + "--:|" * 7
        )
        for model in options.models:
            for pipe in pipes.values():
                ask(pipe, "load", model)
            for size in SIZES[model]:
                print(row(model, size, *measure(pipes, size, options.rounds)), flush=True)
        for pipe in pipes.values():
            pipe.send(None)
        for process in multiprocessing.active_children():
            process.join()


if __name__ == "__main__":
    main()
