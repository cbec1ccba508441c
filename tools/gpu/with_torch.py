"""Exchanges tensors with PyTorch on a real GPU, on its default stream and on another."""

import sys

import xrt

PROGRAM = """func.func @main(%x: tensor<?x1024xf32>) -> tensor<?x1024xf32> {
  %y = stablehlo.add %x, %x : tensor<?x1024xf32>
  return %y : tensor<?x1024xf32>
}"""


def main() -> int:
    try:
        import torch
    except ImportError:
        print("Skipped: there is no PyTorch.")
        return 0
    if not torch.cuda.is_available():
        print("Skipped: PyTorch finds no GPU.")
        return 0
    double = xrt.compile(PROGRAM, "cuda")
    wrong = 0
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            flat = torch.randn(1 + 16384 * 1024, device="cuda")
            dense, transposed = flat[:-1].view(-1, 1024), flat[:-1].view(1024, -1).T
            for x in (dense, transposed, flat[1:].view(-1, 1024), dense[:0]):
                wrong += not torch.equal(torch.from_dlpack(double(x)[0]), x + x)
                wrong += not torch.equal(torch.from_dlpack(double(x + 1)[0]), (x + 1) * 2)
    print(f"{wrong} of 16 exchanges gave wrong numbers.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
