#pragma once

// The former contents of this header, until its users include them directly.

#include "os/machine_files.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "os/user.h"
#include "os/variables.h"
