#include "element_kernel.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

static void expect_ok(xrt_error *error) {
  if (error) fail_msg("%s", xrt_error_message(error));
}

void test_module_open(test_module *m, const char *target) {
  *m = (test_module){.arena = {.reserve = &m->reserve}};
  expect_ok(reserve_open(&m->reserve));
  expect_ok(cpu_target_find(target, &m->arena, &m->target));
  expect_ok(cg_open(&m->target.machine, &m->g));
}

jit_function *test_module_find(test_module *m, const char *name) {
  if (!m->code) {
    cg_bytes object;
    expect_ok(cg_emit(m->g, CG_OBJECT, &object));
    expect_ok(jit_load(&object, 1, &m->code));
    free(object.data);
  }
  jit_function *function;
  expect_ok(jit_find(m->code, name, &function));
  return function;
}

void test_module_close(test_module *m) {
  jit_free(m->code);
  cg_close(m->g);
  arena_free(&m->arena);
  reserve_close(&m->reserve);
}

bool element_op_takes(ir_op op, xrt_dtype dtype) {
  return op_is(op, ELEMENTWISE) && dtype_is(dtype, op_info(op)->classes);
}

element_kernel element_kernel_of(ir_op op, xrt_dtype dtype, int lanes) {
  xrt_dtype result = op_is(op, PREDICATE) ? XRT_BOOL : dtype;
  return (element_kernel){.op = op, .dtype = dtype, .result = result, .lanes = lanes};
}

xrt_dtype element_operand_dtype(const element_kernel *k, int operand) {
  return k->op == OP_SELECT && operand == 0 ? XRT_BOOL : k->dtype;
}

void element_kernel_emit(test_module *m, const element_kernel *k, size_t number) {
  cg *g = m->g;
  cg_begin_function(g, arena_format(&m->arena, "kernel%zu", number), 1);
  cg_array frame = cg_pointer_parameter(g);
  frame.invariant = true;
  cg_loop loop = cg_for(g, cg_i64(g, 0), cg_integer_parameter(g, 0), cg_i64(g, k->lanes));
  cg_value in[3] = {0}, all = {0};
  for (int i = 0; i < op_info(k->op)->operands; i++) {
    cg_array operand = cg_load_array(g, frame, i * sizeof(void *), element_operand_dtype(k, i));
    in[i] = cg_load(g, operand, loop.i, k->lanes, all);
  }
  if (k->has_constant) in[1] = cg_scalar(g, k->dtype, k->constant);
  cg_array out = cg_load_array(g, frame, offsetof(element_arrays, out), k->result);
  cg_store(g, out, loop.i, cg_apply(g, k->op, k->result, in), all);
  cg_end_for(g, loop);
  cg_end_function(g);
}

element_function *element_kernel_find(test_module *m, size_t number) {
  return (element_function *)test_module_find(m, arena_format(&m->arena, "kernel%zu", number));
}
