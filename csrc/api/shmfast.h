/* libshmfast: fills lost samples with TFGFormer, and names a sensor's fault with HAT.
 *
 * Samples are doubles in the units that the model was trained on. A signal is a row-major
 * (count, channels) array, and a sample that is NaN or infinite is lost.
 *
 * No function throws, aborts or prints. A model may be used from several threads, whose calls take
 * turns; a stream belongs to one thread at a time. docs/embedding.md is the manual. */
#ifndef SHMFAST_H
#define SHMFAST_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum shmfast_status {
  SHMFAST_OK = 0,
  SHMFAST_ERROR_ARGUMENT = 1,  /* a null pointer, a wrong size or kind, or data out of range */
  SHMFAST_ERROR_FILE = 2,      /* the file cannot be read */
  SHMFAST_ERROR_FORMAT = 3,    /* it is not a native export, or is truncated or altered */
  SHMFAST_ERROR_VERSION = 4,   /* a later release of shmfast wrote it */
  SHMFAST_ERROR_SELF_TEST = 5, /* the engine does not give the exported network's answer */
  SHMFAST_ERROR_RESOURCES = 6  /* the system has no more memory or threads */
} shmfast_status;

/* One line on this thread's last failure. It is valid until the thread's next failure. */
const char* shmfast_error_message(void);

/* The library's release, such as "0.1.0". */
const char* shmfast_version(void);

/* Models */

typedef struct shmfast_model shmfast_model;

typedef enum shmfast_kind { SHMFAST_TFGFORMER = 1, SHMFAST_HAT = 2 } shmfast_kind;

/* Later releases may add members at the end. */
typedef struct shmfast_info {
  shmfast_kind kind;
  size_t channels;                  /* 0 for HAT, which takes any one channel */
  size_t window;                    /* TFGFormer's, in samples; 0 for HAT */
  double rate;                      /* of the training data, in Hz; 0 if not recorded */
  const char* const* channel_names; /* `channels` UTF-8 strings, or NULL if not recorded */
  const char* const* units;         /* likewise */
  const char* instruction_set;      /* "avx512", "avx2", "baseline" or "neon" */
  int threads;
  size_t classes;                 /* HAT's, from 2 to SHMFAST_MAX_CLASSES; 0 for TFGFormer */
  const char* const* class_names; /* `classes` UTF-8 strings; NULL for TFGFormer */
} shmfast_info;

/* Loads what `shmfast export --format native` wrote, and runs its self-test. `threads` is up to
 * 1024, or 0 for one on each CPU that the caller may use. On failure, *model is NULL. */
shmfast_status shmfast_load(const char* path, int threads, shmfast_model** model);

/* The same for a file's bytes, which are not needed once this returns. */
shmfast_status shmfast_load_memory(const void* bytes, size_t size, int threads,
                                   shmfast_model** model);

/* Valid as long as the model is. NULL for a null model. */
const shmfast_info* shmfast_model_info(const shmfast_model* model);

/* Takes NULL too. */
void shmfast_model_free(shmfast_model* model);

/* TFGFormer */

/* Writes a signal of any length to `repaired`, with its lost samples filled. Measured samples come
 * back bit for bit. Where every channel is lost for more than half a window, all that stays NaN.
 * `repaired` may be `signal` itself. */
shmfast_status shmfast_reconstruct(const shmfast_model* model, const double* signal, size_t count,
                                   size_t channels, double* repaired);

/* A stream repairs a signal that arrives in blocks, in bounded memory. A sample comes out at most
 * one window after it went in. The model must outlive its streams. */
typedef struct shmfast_stream shmfast_stream;

shmfast_status shmfast_stream_open(const shmfast_model* model, size_t channels,
                                   shmfast_stream** stream);

/* Takes `count` rows, and writes the *written rows that are now final to `repaired`. That has room
 * for `capacity` rows, of which count + window always suffice, and does not overlap `block`.
 * A refused pointer or capacity changes nothing; any other failure starts a new signal. */
shmfast_status shmfast_stream_push(shmfast_stream* stream, const double* block, size_t count,
                                   double* repaired, size_t capacity, size_t* written);

/* Writes the remaining rows, fewer than a window, and starts a new signal. */
shmfast_status shmfast_stream_finish(shmfast_stream* stream, double* repaired, size_t capacity,
                                     size_t* written);

/* Takes NULL too. */
void shmfast_stream_free(shmfast_stream* stream);

/* HAT */

#define SHMFAST_MAX_CLASSES 64

/* Gives the probability of each of the model's classes, in the order of its class_names, for one
 * channel's raw samples at `rate` Hz. It takes 50 s to 14 hours, at 10 Hz or more; HAT is made for
 * one hour. `probabilities` has room for `capacity` values; too few is an error. */
shmfast_status shmfast_class_probabilities(const shmfast_model* model, const double* samples,
                                           size_t count, double rate, double* probabilities,
                                           size_t capacity);

/* The classes of a HAT that was not given its own. */
typedef enum shmfast_fault {
  SHMFAST_NORMAL,
  SHMFAST_MISSING,
  SHMFAST_MINOR,
  SHMFAST_OUTLIER,
  SHMFAST_SQUARE,
  SHMFAST_TREND,
  SHMFAST_DRIFT,
  SHMFAST_FAULT_COUNT
} shmfast_fault;

/* shmfast_class_probabilities for a HAT whose classes are those of shmfast_fault. With any other
 * HAT it returns SHMFAST_ERROR_ARGUMENT, and writes nothing. */
shmfast_status shmfast_classify(const shmfast_model* model, const double* samples, size_t count,
                                double rate, double probabilities[SHMFAST_FAULT_COUNT]);

/* "normal", "missing" and so on, or NULL if `fault` is not a shmfast_fault. */
const char* shmfast_fault_name(int fault);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
