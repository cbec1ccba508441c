#include "api/mesh.h"

#include "api/signature.h"
#include "base/float_mode.h"
#include "partition/partition.h"
#include "runtime/mesh/team.h"

#include <string.h>

typedef struct mesh_compile {
  const mesh_job *job;
  xrt_executable *whole;
} mesh_compile;

static xrt_error *partition_for(const seat *s, ir_graph *g, arena *a, mesh_boundary *out) {
  partition_options options = {(int)s->transport.rank, (int)s->transport.size,
                               s->mesh->combine_bytes};
  return partition(g, options, a, out);
}

static xrt_error *check_client(const xrt_client *client, const xrt_mesh *mesh) {
  if (client && client->root == mesh->client->root) return NULL;
  return INVALID("expected the client that the mesh was made from");
}

xrt_error *partition_for_mesh(const xrt_client *client, source *s) {
  XRT_TRY(check_client(client, s->options.mesh));
  return partition_for(s->options.mesh->seats, &s->graph, &s->graph.arena, &(mesh_boundary){0});
}

// Of all that decides which exchanges there are.
static uint64_t fingerprint(const mesh_job *job) {
  const xrt_compile_options *o = job->options;
  uint64_t hash = hash_bytes((uint64_t)o->mesh->combine_bytes, job->bytes, job->size);
  hash = hash_bytes(hash, XRT_VERSION, strlen(XRT_VERSION));
  for (size_t i = 0; i < o->bound_count; i++)
    if (o->bound[i])
      hash = hash_bytes(hash_mix(hash, i), xrt_buffer_dims(o->bound[i]),
                        xrt_buffer_rank(o->bound[i]) * sizeof(int64_t));
  return hash;
}

// The first seat also writes what the executable says of the whole.
static xrt_error *partition_and_describe(const seat *s, xrt_executable *whole, ir_graph *g) {
  tape_writer w = {.arena = &whole->arena, .known = {.arena = &g->arena}};
  link_signature(&whole->program, &w, g);
  mesh_boundary *boundary = &whole->team->boundary;
  XRT_TRY(partition_for(s, g, &whole->arena, boundary));
  vec_each (sharding, boundary->arguments) sharding->mesh = s->mesh;
  vec_each (sharding, boundary->results) sharding->mesh = s->mesh;
  whole->program.donations.n = 0; // only those that are sharded alike are left
  vec_each (d, g->donations)
    vec_push(&whole->arena, &whole->program.donations,
             (program_donation){(size_t)d->argument, (size_t)d->result});
  return whole->arena.reserve->tapped ? error_out_of_memory() : NULL;
}

static xrt_error *compile_part(seat *s, const mesh_compile *c, source **read) {
  XRT_TRY(read_source(s->client, c->job->bytes, c->job->size, c->job->options, read));
  ir_graph *g = &(*read)->graph;
  mesh_boundary own;
  if (s->index) (*read)->options.dump_directory = NULL;
  XRT_TRY(s->index ? partition_for(s, g, &g->arena, &own) : partition_and_describe(s, c->whole, g));
  xrt_executable *e = NULL;
  xrt_error *error = c->job->compile(s->client, read, &e);
  if (!error) return team_join(c->whole->team, s, e, s->index ? &own : &c->whole->team->boundary);
  xrt_executable_release(e);
  return error;
}

static xrt_error *compile_on_seat(seat *s, void *context) {
  const mesh_compile *c = context;
  uint64_t mode = float_mode_enter();
  source *read = NULL;
  xrt_error *error = compile_part(s, c, &read);
  free_source(read);
  float_mode_leave(mode);
  return seat_meet(s, error, c->whole->team->fingerprint, 0);
}

// The caller closes the reserve, even after an error.
static xrt_error *open_whole(const xrt_client *client, const mesh_job *job, reserve *r,
                             xrt_executable **out) {
  xrt_mesh *mesh = job->options->mesh;
  XRT_TRY(check_client(client, mesh));
  if (job->size && !job->bytes) return INVALID("expected a program, got NULL");
  XRT_TRY(reserve_open(r));
  *out = executable_create(mesh->client, r);
  if (!*out) return error_out_of_memory();
  team_create(*out, mesh)->fingerprint = fingerprint(job);
  return NULL;
}

xrt_error *compile_on_mesh(const xrt_client *client, const mesh_job *job, xrt_executable **out) {
  xrt_mesh *mesh = job->options->mesh;
  reserve r = {0};
  mesh_compile c = {job, NULL};
  xrt_error *error = open_whole(client, job, &r, &c.whole);
  error = error ? mesh_decline(mesh, error) : mesh_run(mesh, compile_on_seat, NULL, &c);
  if (error) xrt_executable_release(c.whole);
  reserve_close(&r);
  *out = error ? NULL : c.whole;
  return error;
}
