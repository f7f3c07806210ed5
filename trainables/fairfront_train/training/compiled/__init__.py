"""A stack's costliest passes on a CPU, made member by member with `kernels`, within the usual step."""
