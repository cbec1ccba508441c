// 2 * x + y. At small sizes its time is the cost of a call, and at large ones that of memory.
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %twice = stablehlo.add %x, %x : tensor<?xf32>
  %sum = stablehlo.add %twice, %y : tensor<?xf32>
  return %sum : tensor<?xf32>
}
