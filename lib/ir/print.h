// The graph as text, for people. Equal graphs print alike, so `diff` shows what a pass did.
#pragma once

#include "ir/ir.h"

// With a decimal point, whatever the host's locale.
void ir_print_real(text *t, int digits, double value);
// As "f32[b, 784]".
const char *ir_type_string(ir_graph *g, const ir_type *type);
void ir_print_graph(text *t, const ir_graph *g);
