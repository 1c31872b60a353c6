/* Repairs a signal, or names one channel's fault, with libshmfast.
 *
 *     embed tower.shmfast < damaged.txt > repaired.txt
 *     embed hat.shmfast 20 < one_channel_at_20_hz.txt
 *
 * The input is numbers between spaces, a row for each instant, with "nan" where lost. */
#include <shmfast.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* message) {
  fprintf(stderr, "embed: %s\n", message);
  exit(EXIT_FAILURE);
}

static void check(shmfast_status status) {
  if (status != SHMFAST_OK) fail(shmfast_error_message());
}

static double* read_numbers(size_t* size) {
  double *numbers = NULL, number;
  size_t capacity = 0;
  for (*size = 0; scanf("%lf", &number) == 1; numbers[(*size)++] = number) {
    if (*size < capacity) continue;
    capacity = 2 * capacity + 4096;
    if (!(numbers = realloc(numbers, capacity * sizeof number))) fail("out of memory");
  }
  if (!feof(stdin) || *size == 0) fail("the input must be numbers between spaces");
  return numbers;
}

int main(int argc, char** argv) {
  if (argc < 2) fail("usage: embed MODEL [RATE] < SAMPLES");
  shmfast_model* model;
  check(shmfast_load(argv[1], 0, &model));
  const shmfast_info* info = shmfast_model_info(model);
  size_t size;
  double* samples = read_numbers(&size);

  if (info->kind == SHMFAST_TFGFORMER) {
    const size_t channels = info->channels;
    if (size % channels) fail("each row must have one number for each of the model's channels");
    check(shmfast_reconstruct(model, samples, size / channels, channels, samples));
    for (size_t i = 0; i < size; ++i)
      printf("%.17g%c", samples[i], (i + 1) % channels ? ' ' : '\n');
  } else {
    double probabilities[SHMFAST_MAX_CLASSES];
    const double rate = argc > 2 ? atof(argv[2]) : 0;
    check(shmfast_class_probabilities(model, samples, size, rate, probabilities,
                                      SHMFAST_MAX_CLASSES));
    for (size_t n = 0; n < info->classes; ++n) {
      printf("%s %.6f\n", info->class_names[n], probabilities[n]);
    }
  }

  free(samples);
  shmfast_model_free(model);
  return EXIT_SUCCESS;
}
