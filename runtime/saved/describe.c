// Every field of program.h and cuda/kernel.h. After a change here, raise CODE_FORMAT.
#include "runtime/saved/describe.h"

#include "runtime/cuda/kernel.h"

// NOLINTBEGIN(misc-no-recursion): the codec limits the depth

// Sizes and checks

static void describe_tape_step(codec *c, tape_step *s) {
  NUMBER(s->op);
  for (size_t i = 0; i < COUNT_OF(s->in); i++) NUMBER(s->in[i]);
  NUMBER(s->constant);
}

static void describe_type(codec *c, xrt_tensor_type *t) {
  NUMBER(t->dtype);
  NUMBER(t->rank);
  ARRAY(t->dims, int64_t, t->rank, describe_i64);
  ARRAY(t->sizes, const char *, t->rank, describe_string);
}

static void describe_tensor(codec *c, program_tensor *t) {
  PART(t->type, describe_type);
  ARRAY(t->dims, size_ref, t->type.rank, describe_u32);
  NUMBER(t->bytes);
  NUMBER(t->is_late);
}

static void describe_input(codec *c, program_input *input) {
  NUMBER(input->value);
  NUMBER(input->argument);
  NUMBER(input->position);
  NUMBER(input->is_element);
}

static void describe_check(codec *c, program_check *check) {
  NUMBER(check->value);
  NUMBER(check->exact);
  STRING(check->message);
  LIST(check->shown, describe_u32);
}

static void describe_late_size(codec *c, program_late_size *late) {
  NUMBER(late->value);
  LIST(late->checks, describe_check);
  LIST(late->places, describe_u32);
}

static void describe_assertion(codec *c, program_assertion *a) {
  STRING(a->message);
  LIST(a->shown, describe_u32);
}

// The host's functions

static void describe_attribute(codec *c, xrt_attribute *a) {
  STRING(a->name);
  NUMBER(a->dtype);
  NUMBER(a->count);
  program_bytes data = {a->data, a->dtype ? a->count * xrt_dtype_size(a->dtype) : a->count + 1};
  PART(data, describe_bytes);
  a->data = data.data;
  c->described -= sizeof data.size; // which is no field
}

static void describe_call(codec *c, program_call *call) {
  STRING(call->name);
  STRING(call->place);
  LIST(call->tensors, describe_tensor);
  LIST(call->addresses, describe_u32);
  NUMBER(call->operand_count);
  LIST(call->attributes, describe_attribute);
  TRANSIENT(call->function);
}

// The CPU's kernels

static void describe_range(codec *c, program_range *r) {
  NUMBER(r->extent);
  NUMBER(r->grain);
  NUMBER(r->width);
}

static void describe_operand(codec *c, program_operand *o) {
  NUMBER(o->is_local);
  NUMBER(o->index);
  NUMBER(o->row_bytes);
}

static void describe_stage(codec *c, program_stage *s) {
  NUMBER(s->function);
  LIST(s->operands, describe_operand);
  PART(s->major, describe_range);
  PART(s->minor, describe_range);
  NUMBER(s->major_per_row);
  NUMBER(s->work);
  NUMBER(s->id);
  STRING(s->name);
  NUMBER(s->flops);
  NUMBER(s->bytes);
}

static void describe_kernel(codec *c, program_kernel *k) {
  LIST(k->stages, describe_stage);
  NUMBER(k->rows);
  NUMBER(k->row_footprint);
  NUMBER(k->row_grain);
  NUMBER(k->ample_rows);
  LIST(k->local_slots, describe_u32);
  NUMBER(k->id);
  NUMBER(k->first_local);
  NUMBER(k->has_spare);
  NUMBER(k->spare_slot);
  NUMBER(k->spare_offset);
}

// The GPU's kernels

static void describe_launch(codec *c, gpu_launch *l) {
  STRING(l->name);
  TRANSIENT(l->function);
  for (size_t i = 0; i < COUNT_OF(l->grid); i++) NUMBER(l->grid[i]);
  NUMBER(l->threads);
  NUMBER(l->shared_bytes);
  NUMBER(l->most_shared_bytes);
  NUMBER(l->overlaps);
  NUMBER(l->rounds);
  LIST(l->sizes, describe_u32);
  LIST(l->buffers, describe_u32);
}

static void describe_matrix(codec *c, gpu_matrix *m) {
  NUMBER(m->address);
  NUMBER(m->dtype);
  NUMBER(m->transposed);
  NUMBER(m->leading);
  NUMBER(m->batch_stride);
}

static void describe_product(codec *c, gpu_product *p) {
  NUMBER(p->batches);
  NUMBER(p->m);
  NUMBER(p->n);
  NUMBER(p->k);
  PART(p->a, describe_matrix);
  PART(p->b, describe_matrix);
  PART(p->c, describe_matrix);
  NUMBER(p->allow_tf32);
}

static void describe_gpu_kernel(codec *c, gpu_kernel *k) {
  LIST(k->launches, describe_launch);
  OPTIONAL(k->product, gpu_product, describe_product);
}

// The program

static void describe_block(codec *c, program_block *steps);

static void describe_step(codec *c, program_step *s) {
  NUMBER(s->kind);
  OPTIONAL(s->kernel, program_kernel, describe_kernel);
  OPTIONAL(s->gpu, gpu_kernel, describe_gpu_kernel);
  NUMBER(s->source);
  NUMBER(s->target);
  NUMBER(s->index);
  NUMBER(s->bytes);
  NUMBER(s->item_size);
  LIST(s->blocks, describe_block);
  LIST(s->checks, describe_check);
  NUMBER(s->is_counted);
  NUMBER(s->trips);
}

static void describe_block(codec *c, program_block *steps) { LIST(*steps, describe_step); }

static void describe_slot(codec *c, program_slot *slot) { LIST(*slot, describe_u32); }

static void describe_donation(codec *c, program_donation *d) {
  NUMBER(d->argument);
  NUMBER(d->result);
}

static void describe_code(codec *c, program_code *code) {
  NUMBER(code->least_batch);
  NUMBER(code->most_batch);
  LIST(code->objects, describe_bytes);
}

static void describe_program(codec *c, program *p) {
  LIST(p->arguments, describe_tensor);
  LIST(p->results, describe_tensor);
  LIST(p->tape, describe_tape_step);
  LIST(p->inputs, describe_input);
  LIST(p->symbols, describe_u32);
  NUMBER(p->batch_size);
  LIST(p->checks, describe_check);
  LIST(p->late_sizes, describe_late_size);
  LIST(p->assertions, describe_assertion);
  LIST(p->calls, describe_call);
  LIST(p->donations, describe_donation);
  LIST(p->constants, describe_bytes);
  LIST(p->slots, describe_slot);
  TRANSIENT(p->kernels); // the steps hold them
  NUMBER(p->stage_count);
  NUMBER(p->local_count);
  NUMBER(p->most_operands);
  PART(p->steps, describe_block);
  NUMBER(p->function_count);
  LIST(p->code, describe_code);
  OPTIONAL(p->setup, program, describe_program);
  TRANSIENT(p->interpreter);
  TRANSIENT(p->context);
}

static void list_kernels(program *p, const program_block *steps, arena *a) {
  vec_each (s, *steps) {
    if (s->kernel) vec_push(a, &p->kernels, s->kernel);
    vec_each (inner, s->blocks) list_kernels(p, inner, a);
  }
}

// NOLINTEND(misc-no-recursion)

xrt_error *write_program(saved_writer *w, program *p, const char *target) {
  codec writer = codec_for_writing(w), *c = &writer;
  PART(*p, describe_program);
  return codec_end_writing(c, SECTION_CODE, CODE_FORMAT, target);
}

// Checks what loading relies on. The rest is trusted when it is called, as the machine code is.
static bool can_be_loaded(const program *p) {
  vec_each (call, p->calls)
    if (!call->name || !call->place) return false;
  size_t code_bytes = 0;
  vec_each (code, p->code)
    vec_each (object, code->objects) code_bytes += object->data ? object->size : 0;
  return p->function_count <= code_bytes;
}

xrt_error *read_program(const saved_file *f, size_t section, arena *a, program *out) {
  codec reader = codec_for_reading(f, section, a), *c = &reader;
  PART(*out, describe_program);
  XRT_TRY(codec_end_reading(c));
  list_kernels(out, &out->steps, a);
  return can_be_loaded(out) ? NULL : saved_damage("its program is malformed");
}
