/* libshmfast: fills lost samples with a linear model or TFGFormer, and names a sensor's fault.
 *
 * Samples are doubles in the units that the model was trained on. A signal is a row-major
 * (count, channels) array, and a sample that is NaN or infinite is lost.
 *
 * No function throws, aborts or prints. A model may be used from several threads, whose calls take
 * turns; a stream belongs to one thread at a time. docs/embedding.md is the manual. */
#ifndef SHMFAST_H
#define SHMFAST_H

#include <stddef.h>
#include <stdint.h>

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
  SHMFAST_ERROR_SELF_TEST = 5, /* the engine does not give the exported model's answer */
  SHMFAST_ERROR_RESOURCES = 6, /* the system has no more memory or threads */
  SHMFAST_ERROR_MISMATCH = 7   /* the model does not fit the signal at all */
} shmfast_status;

/* One line on this thread's last failure. It is valid until the thread's next failure. */
const char* shmfast_error_message(void);

/* The library's release, such as "0.1.0". */
const char* shmfast_version(void);

/* Models */

typedef struct shmfast_model shmfast_model;

typedef enum shmfast_kind {
  SHMFAST_TFGFORMER = 1,
  SHMFAST_HAT = 2,
  SHMFAST_LINEAR = 3
} shmfast_kind;

typedef enum shmfast_precision {
  SHMFAST_FLOAT32 = 0,
  SHMFAST_BFLOAT16 = 1,
  SHMFAST_INT8 = 2
} shmfast_precision;

/* Later releases may add members at the end. */
typedef struct shmfast_info {
  shmfast_kind kind;
  size_t channels; /* 0 for HAT, which takes any one channel */
  size_t window;   /* TFGFormer's, or the rows that a linear model looks at; 0 for HAT */
  double rate;     /* of the training data, in Hz; 0 if not recorded */
  const char* const* channel_names; /* `channels` UTF-8 strings, or NULL if not recorded */
  const char* const* units;         /* likewise */
  const char* instruction_set;      /* "avx512", "avx2", "baseline" or "neon" */
  int threads;
  size_t classes;                 /* HAT's, from 2 to SHMFAST_MAX_CLASSES; otherwise 0 */
  const char* const* class_names; /* `classes` UTF-8 strings, or NULL */
} shmfast_info;

/* Loads what `shmfast export --format native` wrote, and runs its self-test. `threads` is up to
 * 1024, or 0 for one on each CPU that the caller may use. On failure, *model is NULL. */
shmfast_status shmfast_load(const char* path, int threads, shmfast_model** model);

/* The same for a file's bytes, which are not needed once this returns. */
shmfast_status shmfast_load_memory(const void* bytes, size_t size, int threads,
                                   shmfast_model** model);

/* Both again, for a network in another precision. It is an error if this CPU has no faster way to
 * run that, or if the model is linear, which always works in doubles. */
shmfast_status shmfast_load_as(const char* path, int threads, shmfast_precision precision,
                               shmfast_model** model);
shmfast_status shmfast_load_memory_as(const void* bytes, size_t size, int threads,
                                      shmfast_precision precision, shmfast_model** model);

/* Valid as long as the model is. NULL for a null model. */
const shmfast_info* shmfast_model_info(const shmfast_model* model);

/* Takes NULL too. */
void shmfast_model_free(shmfast_model* model);

/* Repair, with a linear model or a TFGFormer */

/* Writes a signal of any length to `repaired`, with its lost samples filled. So are dropouts that a
 * logger wrote as zeros, a held value or a marker such as -9999. Measured samples come back bit for
 * bit. A blackout of every channel that is too long for the model stays NaN.
 * `repaired` may be `signal` itself; after a failure, some of its lost samples may be filled. */
shmfast_status shmfast_reconstruct(const shmfast_model* model, const double* signal, size_t count,
                                   size_t channels, double* repaired);

/* Start from SHMFAST_DEFAULT_OPTIONS. Later releases may add members at the end. */
typedef struct shmfast_options {
  size_t size;    /* of this struct */
  double max_gap; /* the longest blackout to fill, in rows, or INFINITY; if negative, the model's */
  double delay;   /* the most rows that a stream holds back; if negative, all that it has use for */
  int keep_flat;  /* if not 0, every finite number counts as measured */
  int lenient;    /* if not 0, a model that does not fit is no error; it fills nothing there */
  int draw;      /* if not 0, shmfast_repair fills with a plausible signal, not the best estimate */
  uint64_t seed; /* picks the draw */
} shmfast_options;

#define SHMFAST_DEFAULT_OPTIONS {sizeof(shmfast_options), -1, -1, 0, 0, 0, 0}

/* A channel that disagreed with the model, and was left out of the others' fills. */
typedef struct shmfast_distrusted {
  size_t channel;
  uint64_t start, stop; /* from this row of the signal, up to that one */
  const char* fault;    /* "reversed", "gain", "clock", "swapped" or "detached"; always valid */
  char reason[256];     /* a line of UTF-8, for people */
} shmfast_distrusted;

/* Where shmfast_repair puts what it finds. The caller owns the memory, and each may be NULL. */
typedef struct shmfast_details {
  uint8_t* filled; /* (count, channels): 1 for a fill, and else 0 */
  double* sigma; /* (count, channels): a fill's standard error, 0 if measured, NaN if still lost */
  shmfast_distrusted* distrusted; /* gets the first `distrusted_capacity` of them */
  size_t distrusted_capacity;
  size_t distrusted_count; /* is set to how many there were */
} shmfast_details;

/* shmfast_reconstruct, with `options` and `details`; each may be NULL. Only a linear model gives
 * `sigma` and draws. */
shmfast_status shmfast_repair(const shmfast_model* model, const double* signal, size_t count,
                              size_t channels, const shmfast_options* options, double* repaired,
                              shmfast_details* details);

/* A stream repairs a signal that arrives in blocks, in bounded memory. The model must outlive its
 * streams. */
typedef struct shmfast_stream shmfast_stream;

/* This one holds back fewer rows than the model's window. */
shmfast_status shmfast_stream_open(const shmfast_model* model, size_t channels,
                                   shmfast_stream** stream);

/* This one holds back up to shmfast_stream_delay rows. `options` may be NULL. */
shmfast_status shmfast_stream_open_with(const shmfast_model* model, size_t channels,
                                        const shmfast_options* options, shmfast_stream** stream);

/* The most rows that have gone in and not come out. 0 for a null stream. */
size_t shmfast_stream_delay(const shmfast_stream* stream);

/* Before the first push, shows a stream where the channels that are dead at the start will be
 * found, as shmfast_reconstruct sees for itself. The rows are not taken: push them as usual. */
shmfast_status shmfast_stream_preview(shmfast_stream* stream, const double* signal, size_t count);

/* Takes `count` rows, and writes the *written rows that are now final to `repaired`. That has room
 * for `capacity` rows, and does not overlap `block`. With count + delay, and so with count + window
 * after shmfast_stream_open, no row waits for room; less than `count` may be refused.
 * A refused pointer or capacity changes nothing; any other failure starts a new signal. */
shmfast_status shmfast_stream_push(shmfast_stream* stream, const double* block, size_t count,
                                   double* repaired, size_t capacity, size_t* written);

/* Writes the remaining rows, no more than the delay, and starts a new signal. */
shmfast_status shmfast_stream_finish(shmfast_stream* stream, double* repaired, size_t capacity,
                                     size_t* written);

/* For the rows that the last push or finish wrote: (written, channels), 1 for a fill and else 0.
 * It is valid until the stream's next push or finish. */
const uint8_t* shmfast_stream_filled(const shmfast_stream* stream);

/* Of the latest 256 times that a channel was distrusted in this signal, or in the one that just
 * ended, writes the first `capacity`, and sets *count to how many there are. */
shmfast_status shmfast_stream_distrusted(const shmfast_stream* stream,
                                         shmfast_distrusted* distrusted, size_t capacity,
                                         size_t* count);

/* SHMFAST_OK while the model fits the latest rows. Otherwise SHMFAST_ERROR_MISMATCH, with the cause
 * in shmfast_error_message: nothing in those rows is filled, and the stream goes on. */
shmfast_status shmfast_stream_fits(const shmfast_stream* stream);

/* Takes NULL too. */
void shmfast_stream_free(shmfast_stream* stream);

/* HAT */

#define SHMFAST_MAX_CLASSES 64

/* Gives HAT's own probability of each of its classes, in the order of its class_names, for one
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

/* The same after the checks of Python's `diagnose`, which find what HAT cannot see, such as a
 * clipped channel. A fault that they find has the probability 1, and if nothing can be said, all
 * are equally likely. For a HAT whose classes are not those of shmfast_fault, it returns
 * SHMFAST_ERROR_ARGUMENT, and writes nothing. */
shmfast_status shmfast_classify(const shmfast_model* model, const double* samples, size_t count,
                                double rate, double probabilities[SHMFAST_FAULT_COUNT]);

/* "normal", "missing" and so on, or NULL if `fault` is not a shmfast_fault. */
const char* shmfast_fault_name(int fault);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
