#include "runner/keeping.h"

static void note(void *session, const char *kind, const char *text)
{
    gt_session_note(session, kind, text);
}

bool gt_keeping_start(struct gt_keeper *keeper, struct gt_session *session, struct gt_error *error)
{
    const struct gt_keeper_job job = {.options = &session->options->leaks,
                                      .instance = &session->instance,
                                      .id = &session->id,
                                      .note = note,
                                      .context = session};
    return gt_keeper_open(keeper, &job, error);
}
