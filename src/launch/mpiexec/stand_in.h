// Under another launcher, a rank that can move still needs an agent on whichever host it is, to
// carry its output and status. So that launcher's child is an mpiexec, which *stands in* for this
// one rank. It leaves PMI and the rank's place to the other launcher.
#pragma once

int weft_stand_in(char **command, int *status);
