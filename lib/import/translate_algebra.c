// Linear algebra: StableHLO's two ops, and the calls of LAPACK and cuSOLVER that JAX exports.
//
// The layouts that such a call names describe the library's memory alone, so they are ignored.
#include "expand/algebra.h"
#include "import/translate.h"

#include <string.h>

// Options

static const mlir_attr *options(const site *s) {
  const mlir_attr *config = mlir_find(s->attributes, "mhlo.backend_config");
  return config ? config : mlir_find(s->attributes, "backend_config");
}

static bool read_flag(site *s, const mlir_attr *from, const char *name) {
  return read_integer(s, from, name, REQUIRED) != 0;
}

// One of `letters`, as LAPACK spells its options.
static char read_letter(site *s, const char *name, const char *letters) {
  int64_t code = read_integer(s, options(s), name, REQUIRED);
  if (code >= 'A' && code <= 'Z' && strchr(letters, (int)code)) return (char)code;
  ir_fail(s->b, XRT_UNSUPPORTED, "expected %s to be one of the letters %s, got the code %lld", name,
          letters, (long long)code);
  return letters[0];
}

static bool reads_lower(site *s) {
  if (mlir_find(options(s), "lower")) return read_flag(s, options(s), "lower");
  return read_letter(s, "uplo", "LU") == 'L';
}

// Operands and results. The first operand's leading axes are the batch of all of them.

enum { NUMBER, VECTOR, MATRIX }; // how many axes follow the batch

static ir_sizes batch_dims(const site *s) {
  ir_sizes dims = s->in[0]->type->dims;
  dims.n = (int)max_i64(dims.n - MATRIX, 0);
  return dims;
}

static matrix to_stack(ir_builder *b, matrix x, ir_sizes batch, int own) {
  if (!expect_rank(b, x.re, batch.n + own, "an operand")) return complex_from_real(b->poison);
  ir_sizes dims = batch, stack = ir_sizes_repeat(ir_int(b, 1), 3);
  for (int k = 0; k < batch.n; k++) stack.at[BATCH] = expr_mul(stack.at[BATCH], batch.at[k]);
  for (int k = 0; k < own; k++) stack.at[ROWS + k] = dims.at[dims.n++] = ir_dim(x.re, batch.n + k);
  return mx_reshape(b, COMPLEX_EACH(x, part, ir_conform(b, part, &dims, "an operand")), stack);
}

static matrix from_stack(ir_builder *b, matrix x, ir_sizes batch, int own) {
  for (int k = 0; k < own; k++) batch.at[batch.n++] = mx_size(b, x, ROWS + k);
  return mx_reshape(b, x, batch);
}

// Narrow floats are widened for the whole computation.
static matrix operand(site *s, size_t index, int own) {
  xrt_dtype dtype = ir_dtype(s->in[0]);
  expect_class(s->b, dtype, CLASS_FLOAT, "an operand");
  expect_element(s->b, s->in[index], dtype, "each operand");
  matrix x = to_stack(s->b, operand_pair(s, index), batch_dims(s), own);
  return mx_convert(s->b, x, dtype_accumulator(dtype));
}

static matrix with_size(site *s, matrix x, int axis, const expr *size, const char *what) {
  ir_require_equal(s->b, mx_size(s->b, x, axis), size, "%s", what);
  if (ir_failed(s->b)) return x;
  ir_sizes dims = x.re->type->dims;
  dims.at[axis] = size;
  return COMPLEX_EACH(x, part, ir_conform(s->b, part, &dims, what));
}

static matrix square_operand(site *s) {
  matrix a = operand(s, 0, MATRIX);
  const expr *n = ir_plainer_size(mx_size(s->b, a, ROWS), mx_size(s->b, a, COLUMNS));
  a = with_size(s, a, ROWS, n, "the number of rows of a square matrix");
  return with_size(s, a, COLUMNS, n, "the number of columns of a square matrix");
}

static bool expect_results(site *s, int n) {
  return expect_length(s->b, (int)s->n_out, n, "results");
}

static void give(site *s, size_t index, matrix x, int own) {
  if (dtype_is(ir_dtype(x.re), CLASS_FLOAT)) x = mx_convert(s->b, x, ir_dtype(s->in[0]));
  give_pair(s, index, from_stack(s->b, x, batch_dims(s), own));
}

static void give_real(site *s, size_t index, const ir_node *x, int own) {
  give(s, index, complex_from_real(x), own);
}

// Triangular systems

// `form` is N for a itself, T for its transpose and C for its adjoint. x a = y is a^T x^T = y^T.
static void solve(site *s, bool is_left, char form, triangle shape) {
  ir_builder *b = s->b;
  if (!expect_results(s, 1)) return;
  matrix a = square_operand(s), y = operand(s, 1, MATRIX);
  if (form == 'C') a = complex_conjugate(b, a);
  if ((form == 'N') != is_left) {
    a = mx_transpose(b, a);
    shape.is_lower = !shape.is_lower;
  }
  if (!is_left) y = mx_transpose(b, y);
  y = with_size(s, y, ROWS, mx_size(b, a, ROWS), "the length of the right-hand side");
  matrix x = expand_triangular_solve(b, a, shape, y);
  give(s, 0, is_left ? x : mx_transpose(b, x), MATRIX);
}

static void triangular_solve(site *s) {
  static const char *const forms[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT", NULL};
  bool is_left = read_flag(s, s->attributes, "left_side");
  triangle shape = {.is_lower = read_flag(s, s->attributes, "lower")};
  shape.has_unit_diagonal = read_flag(s, s->attributes, "unit_diagonal");
  solve(s, is_left, "NTC"[read_choice(s, "transpose_a", forms)], shape);
}

static void trsm(site *s) {
  bool is_left = read_letter(s, "side", "LR") == 'L';
  triangle shape = {.is_lower = reads_lower(s)};
  shape.has_unit_diagonal = read_letter(s, "diag", "NU") == 'U';
  solve(s, is_left, read_letter(s, "trans_x", "NTC"), shape);
}

// Factors. The lower Cholesky factor is the transpose of the upper one of the transpose.

static matrix transposed_if(ir_builder *b, bool condition, matrix x) {
  return condition ? mx_transpose(b, x) : x;
}

static void cholesky(site *s) {
  if (!expect_results(s, 1)) return;
  bool is_lower = read_integer(s, s->attributes, "lower", 0) != 0;
  cholesky_factor f = expand_cholesky(s->b, transposed_if(s->b, is_lower, square_operand(s)));
  give(s, 0, transposed_if(s->b, is_lower, f.upper), MATRIX);
}

static void potrf(site *s) {
  ir_builder *b = s->b;
  if (!expect_results(s, 2)) return;
  bool is_lower = reads_lower(s);
  matrix a = transposed_if(b, is_lower, square_operand(s));
  cholesky_factor f = expand_cholesky(b, a);
  const ir_node *columns = mx_index(b, a, COLUMNS);
  const ir_node *is_kept = mx_op(b, OP_LT, columns, mx_index(b, a, ROWS));
  give(s, 0, transposed_if(b, is_lower, mx_select(b, is_kept, a, f.upper)), MATRIX);
  give_real(s, 1, f.info, NUMBER);
}

static void getrf(site *s) {
  if (!expect_results(s, 3)) return;
  lu_factors f = expand_lu(s->b, operand(s, 0, MATRIX));
  give(s, 0, f.packed, MATRIX);
  give_real(s, 1, f.pivots, VECTOR);
  give_real(s, 2, f.info, NUMBER);
}

// Only the result's type says how many rows there are.
static const ir_node *pivots_to_permutation(site *s) {
  ir_builder *b = s->b;
  ir_sizes batch = s->in[0]->type->dims;
  if (!expect_element(b, s->in[0], XRT_I32, "the pivots") || !expect_axis(b, 0, batch.n) ||
      !expect_rank(b, s->in[0], s->declared[0]->rank, "the pivots"))
    return b->poison;
  const expr *rows = result_size(s, 0, --batch.n);
  matrix pivots = to_stack(b, complex_from_real(s->in[0]), batch, VECTOR);
  matrix order = complex_from_real(expand_pivots_to_permutation(b, pivots.re, rows));
  return from_stack(b, order, batch, VECTOR).re;
}

static void geqrf(site *s) {
  if (!expect_results(s, 2)) return;
  qr_factors f = expand_qr(s->b, operand(s, 0, MATRIX));
  give(s, 0, f.packed, MATRIX);
  give(s, 1, f.tau, VECTOR);
}

static void orgqr(site *s) {
  ir_builder *b = s->b;
  if (!expect_results(s, 1)) return;
  qr_factors f = {.packed = operand(s, 0, MATRIX)};
  f.tau = operand(s, 1, VECTOR);
  const expr *columns = mx_size(b, f.packed, COLUMNS);
  ir_require_at_least(b, mx_size(b, f.packed, ROWS), columns, "the number of rows");
  ir_require_at_least(b, columns, mx_size(b, f.tau, ROWS), "the number of columns");
  give(s, 0, expand_reflections(b, f, columns), MATRIX);
}

// Spectra. What a mode leaves unspecified is given all the same: if it is unused, it is not run.

static void syevd(site *s) {
  if (!expect_results(s, 3)) return;
  matrix a = square_operand(s);
  eigensystem e = expand_eigh(s->b, reads_lower(s) ? a : mx_adjoint(s->b, a));
  give(s, 0, e.vectors, MATRIX);
  give_real(s, 1, e.values, VECTOR);
  give_real(s, 2, e.info, NUMBER);
}

// A result that was not asked for may be declared with any shape.
static void give_unspecified(site *s, size_t index) {
  give_pair(s, index, complex_from_real(blank_result(s, index)));
}

typedef struct svd_form {
  bool has_vectors, is_full;
  bool gives_v;    // and not its adjoint
  bool is_swapped; // the adjoint of v comes before u
} svd_form;

// The first result is the library's scratch.
static void svd(site *s, svd_form form) {
  if (!expect_results(s, 5)) return;
  matrix a = operand(s, 0, MATRIX);
  singular_system f = expand_svd(s->b, a, form.is_full);
  give(s, 0, a, MATRIX);
  give_real(s, 1, f.values, VECTOR);
  if (form.has_vectors) {
    give(s, form.is_swapped ? 3 : 2, f.u, MATRIX);
    give(s, form.is_swapped ? 2 : 3, form.gives_v ? f.v : mx_adjoint(s->b, f.v), MATRIX);
  } else {
    give_unspecified(s, 2);
    give_unspecified(s, 3);
  }
  give_real(s, 4, f.info, NUMBER);
}

static void gesdd(site *s) {
  char mode = read_letter(s, "mode", "ASN");
  svd(s, (svd_form){.has_vectors = mode != 'N', .is_full = mode == 'A'});
}

static svd_form read_svd_flags(site *s) {
  svd_form form = {.has_vectors = read_flag(s, options(s), "compute_uv")};
  form.is_full = read_flag(s, options(s), "full_matrices");
  return form;
}

static void cusolver_gesvd(site *s) {
  svd_form form = read_svd_flags(s);
  form.is_swapped = read_flag(s, options(s), "transposed");
  svd(s, form);
}

static void cusolver_gesvdj(site *s) {
  svd_form form = read_svd_flags(s);
  form.gives_v = true;
  svd(s, form);
}

#define RULE(name, operands, function)                                                             \
  { name, operands, .to_nodes = function, .on_complex = COMPLEX_PAIRS }
#define LAPACK(real, complex, operands, function)                                                  \
  RULE("@lapack_s" real "_ffi", operands, function),                                               \
      RULE("@lapack_d" real "_ffi", operands, function),                                           \
      RULE("@lapack_c" complex "_ffi", operands, function),                                        \
      RULE("@lapack_z" complex "_ffi", operands, function)

const op_rule algebra_rules[] = {
    RULE("triangular_solve", 2, triangular_solve),
    RULE("cholesky", 1, cholesky),
    RULE("@Qr", 1, geqrf),
    RULE("@ProductOfElementaryHouseholderReflectors", 2, orgqr),
    LAPACK("trsm", "trsm", 2, trsm),
    LAPACK("potrf", "potrf", 1, potrf),
    LAPACK("getrf", "getrf", 1, getrf),
    LAPACK("geqrf", "geqrf", 1, geqrf),
    LAPACK("orgqr", "ungqr", 2, orgqr),
    LAPACK("syevd", "heevd", 1, syevd),
    LAPACK("gesdd", "gesdd", 1, gesdd),
    LAPACK("gesvd", "gesvd", 1, gesdd),
    RULE("@cusolver_potrf_ffi", 1, potrf),
    RULE("@cusolver_getrf_ffi", 1, getrf),
    RULE("@cusolver_geqrf_ffi", 1, geqrf),
    RULE("@cusolver_orgqr_ffi", 2, orgqr),
    RULE("@cusolver_syevd_ffi", 1, syevd),
    RULE("@cusolver_gesvd_ffi", 1, cusolver_gesvd),
    RULE("@cusolver_gesvdj_ffi", 1, cusolver_gesvdj),
    RULE("@cusolver_gesvdp_ffi", 1, cusolver_gesvdj),
    {"@cu_lu_pivots_to_permutation", 1, .to_node = pivots_to_permutation},
    {0},
};
