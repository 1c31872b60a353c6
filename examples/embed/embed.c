/* Repairs a signal of any length, or names one channel's fault, with libshmfast.
 *
 *     embed tower.shmfast < damaged.txt > repaired.txt
 *     embed hat.shmfast 20 < one_channel_at_20_hz.txt
 *
 * The input is numbers between spaces, a row for each instant, with "nan" where lost. */
#include <shmfast.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK_ROWS = 2048, MOST_WARNINGS = 256 };

static void fail(const char* message) {
  fprintf(stderr, "embed: %s\n", message);
  exit(EXIT_FAILURE);
}

static void check(shmfast_status status) {
  if (status != SHMFAST_OK) fail(shmfast_error_message());
}

static double* resized(double* numbers, size_t size) {
  if (!(numbers = (double*)realloc(numbers, size * sizeof *numbers))) fail("out of memory");
  return numbers;
}

/* Returns how many there were, which is `most` unless the input has ended. */
static size_t read_numbers(double* numbers, size_t most) {
  size_t size = 0;
  while (size < most && scanf("%lf", &numbers[size]) == 1) ++size;
  if (size < most && !feof(stdin)) fail("the input must be numbers between spaces");
  return size;
}

static void write_rows(const double* rows, size_t count, size_t channels) {
  for (size_t i = 0; i < count * channels; ++i) {
    printf("%.17g%c", rows[i], (i + 1) % channels ? ' ' : '\n');
  }
}

static void warn_of_distrusted(const shmfast_stream* stream) {
  static shmfast_distrusted found[MOST_WARNINGS];
  size_t count;
  check(shmfast_stream_distrusted(stream, found, MOST_WARNINGS, &count));
  for (size_t n = 0; n < count && n < MOST_WARNINGS; ++n) {
    fprintf(stderr, "embed: column %zu was not trusted from row %llu: %s\n", found[n].channel + 1,
            (unsigned long long)found[n].start + 1, found[n].reason);
  }
}

/* A stream takes the signal block by block, so the memory does not grow with it. */
static void repair(const shmfast_model* model, size_t channels) {
  shmfast_stream* stream;
  check(shmfast_stream_open_with(model, channels, NULL, &stream));
  const size_t capacity = BLOCK_ROWS + shmfast_stream_delay(stream);
  double *block = resized(NULL, BLOCK_ROWS * channels), *rows = resized(NULL, capacity * channels);
  size_t size, written;
  for (int first = 1; (size = read_numbers(block, BLOCK_ROWS * channels)) > 0; first = 0) {
    if (size % channels) fail("each row must have one number for each of the model's channels");
    if (first) check(shmfast_stream_preview(stream, block, size / channels));
    check(shmfast_stream_push(stream, block, size / channels, rows, capacity, &written));
    write_rows(rows, written, channels);
  }
  check(shmfast_stream_finish(stream, rows, capacity, &written));
  write_rows(rows, written, channels);
  warn_of_distrusted(stream);
  free(block);
  free(rows);
  shmfast_stream_free(stream);
}

static void name_fault(const shmfast_model* model, double rate) {
  const shmfast_info* info = shmfast_model_info(model);
  double *samples = NULL, probabilities[SHMFAST_MAX_CLASSES];
  size_t size = 0;
  for (size_t room = BLOCK_ROWS; !feof(stdin); room *= 2) {
    samples = resized(samples, room);
    size += read_numbers(samples + size, room - size);
  }
  /* The first call refuses a HAT that has classes of its own. */
  shmfast_status status = shmfast_classify(model, samples, size, rate, probabilities);
  if (status == SHMFAST_ERROR_ARGUMENT) {
    status = shmfast_class_probabilities(model, samples, size, rate, probabilities, info->classes);
  }
  check(status);
  for (size_t n = 0; n < info->classes; ++n) {
    printf("%s %.6f\n", info->class_names[n], probabilities[n]);
  }
  free(samples);
}

int main(int argc, char** argv) {
  if (argc < 2) fail("usage: embed MODEL [RATE] < SAMPLES");
  shmfast_model* model;
  check(shmfast_load(argv[1], 0, &model));
  const shmfast_info* info = shmfast_model_info(model);
  if (info->kind == SHMFAST_HAT) {
    name_fault(model, argc > 2 ? atof(argv[2]) : 0);
  } else {
    repair(model, info->channels);
  }
  shmfast_model_free(model);
  return EXIT_SUCCESS;
}
