// old_kernel PROGRAM...
//
// Runs PROGRAM as Linux 4.18 would: newer system calls do not exist, and newer flags are invalid.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

// The calls since Linux 5.1 have the same numbers on every processor, and none came between.
enum { FIRST_NEWER_CALL = 424 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL_WITH(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))

// Refuses a call if the low half of one argument lies between two values.
#define REFUSE(call, argument, least, most, error)                                                 \
    LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 4), LOAD(args[argument]),         \
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, least, 0, 2),                                          \
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, most, 1, 0), FAIL_WITH(error)

int main(int count, char **words) {
    CHECK(count > 1);
    struct sock_filter steps[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_NEWER_CALL, 0, 1),
        FAIL_WITH(ENOSYS),
        REFUSE(madvise, 2, 20, 99, EINVAL),         // from MADV_COLD on
        REFUSE(madvise, 2, 102, 255, EINVAL),       // guard regions
        REFUSE(mremap, 3, 4, 7, EINVAL),            // MREMAP_DONTUNMAP
        REFUSE(memfd_create, 1, 8, 31, EINVAL),     // MFD_NOEXEC_SEAL and MFD_EXEC
        REFUSE(waitid, 0, 3, 3, EINVAL),            // P_PIDFD
        REFUSE(userfaultfd, 0, 1, 1, EINVAL),       // UFFD_USER_MODE_ONLY
        REFUSE(getrandom, 2, 4, 7, EINVAL),         // GRND_INSECURE
        REFUSE(prctl, 0, 54, 255, EINVAL),          // from PR_PAC_RESET_KEYS on
        REFUSE(setsockopt, 2, 61, 90, ENOPROTOOPT), // from SO_TXTIME on
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    CHECK(syscall(FIRST_NEWER_CALL, -1, 0, 0, 0) == -1 && errno == ENOSYS);
    execvp(words[1], words + 1);
    return 127;
}
