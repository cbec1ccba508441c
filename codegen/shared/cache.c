// Processes share the folder with no lock: an entry appears whole, and may vanish at any time.
#include "codegen/shared/cache.h"

#include "base/checksum.h"
#include "base/draft.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_BYTES = 256 << 20, BLOCK = 4096, DRAFT_SECONDS = 3600 };

#define SUFFIX ".xrtc"
#define LEDGER "xrt-usage"

// The key and then the value follow it.
typedef struct entry_header {
  uint64_t key_size, value_size, value_checksum;
} entry_header;

// Settings

static uint64_t size_setting(const char *setting) {
  static const char *const units[] = {"", "K", "M", "G"};
  if (!setting || !isdigit((unsigned char)*setting)) return DEFAULT_BYTES;
  char *unit;
  uint64_t number = strtoull(setting, &unit, 10);
  for (size_t i = 0; i < sizeof units / sizeof *units; i++)
    if (strcasecmp(unit, units[i]) == 0)
      return number > UINT64_MAX >> 10 * i ? UINT64_MAX : number << 10 * i;
  return DEFAULT_BYTES;
}

bool cache_find(cache *out) {
  const char *own = secure_getenv("XRT_CACHE_DIR"), *caches = secure_getenv("XDG_CACHE_HOME");
  const char *home = secure_getenv("HOME");
  int length =
      own                        ? snprintf(out->folder, sizeof out->folder, "%s", own)
      : caches && *caches == '/' ? snprintf(out->folder, sizeof out->folder, "%s/xrt", caches)
      : home && *home == '/'     ? snprintf(out->folder, sizeof out->folder, "%s/.cache/xrt", home)
                                 : 0;
  out->most_bytes = size_setting(secure_getenv("XRT_CACHE_SIZE"));
  return length > 0 && (size_t)length < sizeof out->folder && out->most_bytes > 0;
}

// The linker's name for the start of the file that holds this code.
extern const ElfW(Ehdr) __ehdr_start // NOLINT(bugprone-reserved-identifier)
    __attribute__((visibility("hidden")));

size_t cache_build_id(const void **out) {
  const char *file = (const char *)&__ehdr_start;
  __asm__("" : "+r"(file)); // there is more there than the header that is declared
  const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(file + __ehdr_start.e_phoff);
  const char *base = NULL;
  for (const ElfW(Phdr) *s = segments; s < segments + __ehdr_start.e_phnum; s++) {
    if (s->p_type == PT_LOAD && !base) base = file - s->p_vaddr;
    for (size_t at = 0; base && s->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= s->p_memsz;) {
      const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(base + s->p_vaddr + at);
      size_t before = sizeof *note + (note->n_namesz + 3) / 4 * 4;
      *out = (const char *)note + before;
      if (note->n_type == NT_GNU_BUILD_ID) return note->n_descsz;
      at += before + (note->n_descsz + 3) / 4 * 4;
    }
  }
  *out = XRT_VERSION;
  return sizeof XRT_VERSION;
}

// Reading

static void entry_path(const cache *c, cg_bytes key, char path[PATH_MAX]) {
  snprintf(path, PATH_MAX, "%s/%016" PRIx64 SUFFIX, c->folder, checksum(key.data, key.size));
}

static bool read_entry(int file, size_t size, cg_bytes key, cg_bytes *out) {
  entry_header h;
  if (read(file, &h, sizeof h) != sizeof h || h.key_size != key.size) return false;
  size -= sizeof h;
  char *data = size >= key.size && h.value_size == size - key.size ? malloc(size + 1) : NULL;
  if (!data || read(file, data, size) != (ssize_t)size || memcmp(data, key.data, key.size) != 0 ||
      checksum(data + key.size, h.value_size) != h.value_checksum) {
    free(data);
    return false;
  }
  *out = (cg_bytes){memmove(data, data + key.size, h.value_size), h.value_size, true};
  data[h.value_size] = '\0';
  return true;
}

bool cache_read(const cache *c, cg_bytes key, cg_bytes *out) {
  char path[PATH_MAX];
  entry_path(c, key, path);
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;
  // An entry is code, so one that another user could have written is not run.
  struct stat status;
  bool trusted = fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                 (status.st_uid == geteuid() || status.st_uid == 0) && !(status.st_mode & 0022);
  bool hit = trusted && read_entry(file, (size_t)status.st_size, key, out);
  if (hit)
    futimens(file, NULL);
  else if (trusted)
    unlink(path);
  close(file);
  return hit;
}

// Making room

typedef struct listed_entry {
  char name[sizeof "0123456789abcdef" SUFFIX];
  int64_t last_use;
  uint64_t blocks;
} listed_entry;

static uint64_t blocks_for(uint64_t bytes) { return (bytes + BLOCK - 1) / BLOCK; }

static bool is_entry(const char *name) {
  size_t digits = strspn(name, "0123456789abcdef");
  return digits == 16 && strcmp(name + digits, SUFFIX) == 0;
}

static bool is_stale_draft(const char *name, const struct stat *status) {
  const char *suffix = strrchr(name, '.');
  return strncmp(name, ".xrt-", strlen(".xrt-")) == 0 && strcmp(suffix, ".part") == 0 &&
         status->st_mtime < time(NULL) - DRAFT_SECONDS;
}

// The folder may hold the user's other files too.
static size_t list_entries(DIR *folder, listed_entry **out) {
  size_t count = 0, room = 0;
  for (const struct dirent *d; (d = readdir(folder));) {
    struct stat status;
    if (fstatat(dirfd(folder), d->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (is_stale_draft(d->d_name, &status)) unlinkat(dirfd(folder), d->d_name, 0);
    if (!is_entry(d->d_name)) continue;
    listed_entry *list = count < room ? *out : realloc(*out, (room = 2 * room + 64) * sizeof *list);
    if (!list) break;
    *out = list;
    list[count] = (listed_entry){.last_use = status.st_mtime * 1000000000 + status.st_mtim.tv_nsec,
                                 .blocks = blocks_for((uint64_t)status.st_size)};
    memcpy(list[count++].name, d->d_name, sizeof list->name);
  }
  return count;
}

static int newest_first(const void *a, const void *b) {
  int64_t x = ((const listed_entry *)a)->last_use, y = ((const listed_entry *)b)->last_use;
  return (x < y) - (x > y);
}

// Returns how many blocks are left.
static uint64_t trim(const cache *c, uint64_t most_blocks) {
  DIR *folder = opendir(c->folder);
  if (!folder) return 0;
  listed_entry *entries = NULL;
  size_t count = list_entries(folder, &entries), kept = 0;
  if (count) qsort(entries, count, sizeof *entries, newest_first);
  uint64_t blocks = 0;
  while (kept < count && blocks + entries[kept].blocks <= most_blocks)
    blocks += entries[kept++].blocks;
  for (size_t i = kept; i < count; i++) unlinkat(dirfd(folder), entries[i].name, 0);
  free(entries);
  closedir(folder);
  return blocks;
}

// To list the folder for each entry would be slow. So a writer appends a byte to the ledger for
// each block that it adds, and the ledger's length tells when the cache is full.
static void account_for(const cache *c, uint64_t blocks) {
  static const char zeros[BLOCK];
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/" LEDGER, c->folder);
  int ledger =
      open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0644);
  bool is_new = ledger < 0 || lseek(ledger, 0, SEEK_END) == 0;
  for (uint64_t done = 0; !is_new && done < blocks; done += BLOCK)
    is_new = write(ledger, zeros, blocks - done < BLOCK ? blocks - done : BLOCK) < 0;
  uint64_t most = c->most_bytes / BLOCK;
  if (is_new || (uint64_t)lseek(ledger, 0, SEEK_END) > most) {
    uint64_t left = trim(c, most - most / 4);
    if (ledger >= 0 && ftruncate(ledger, (off_t)left) != 0) unlink(path);
  }
  if (ledger >= 0) close(ledger);
}

// Writing

static void make_folder(const cache *c) {
  char path[sizeof c->folder];
  memcpy(path, c->folder, sizeof path);
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir(path, 0700);
  }
  mkdir(path, 0700);
}

void cache_write(const cache *c, cg_bytes key, cg_bytes value) {
  entry_header h = {key.size, value.size, checksum(value.data, value.size)};
  uint64_t blocks = blocks_for(sizeof h + key.size + value.size);
  uint64_t most = c->most_bytes / BLOCK;
  if (blocks > most / 2 || !file_may_have(2 * most)) return; // which the ledger stays below
  if (access(c->folder, F_OK) != 0) make_folder(c);
  char path[PATH_MAX];
  entry_path(c, key, path);
  draft d = draft_open(path, 0644);
  draft_write(&d, &h, sizeof h);
  draft_write(&d, key.data, key.size);
  draft_write(&d, value.data, value.size);
  if (draft_finish(&d, false) == 0) account_for(c, blocks);
}
