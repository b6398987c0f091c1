/* The entry points only, so that shims can be written against them. Nothing is recorded yet. */
#include "client/track.h"

bool gt_track_everything(void)
{
    return false;
}
void gt_track_made(const struct gt_made *made GT_UNUSED)
{
}
bool gt_track_retained(struct gt_handle handle GT_UNUSED, const char *call GT_UNUSED)
{
    return false;
}
void gt_track_released(struct gt_handle handle GT_UNUSED, const char *call GT_UNUSED)
{
}
void gt_track_release_failed(struct gt_handle handle GT_UNUSED)
{
}
void gt_track_used(struct gt_handle handle GT_UNUSED, const char *call GT_UNUSED)
{
}
void gt_track_touched(uint64_t address GT_UNUSED)
{
}
void gt_track_swept(struct gt_handle parent GT_UNUSED, const char *call GT_UNUSED)
{
}
void gt_track_shortage(const struct gt_shortage *shortage GT_UNUSED)
{
}
