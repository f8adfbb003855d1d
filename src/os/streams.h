#pragma once

// The former contents of this header, until its users include them directly.

#include "os/files.h"
