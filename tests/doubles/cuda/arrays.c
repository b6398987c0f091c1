/* Arrays, which are rows without padding here. The levels of a mipmap only take room. */
#include "memory.h"
#include "work.h"

static size_t channel_size(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    default:
        return 0;
    }
}

static size_t at_level(size_t extent, unsigned level)
{
    return extent >> level > 0 ? extent >> level : 1;
}

static CUresult create(struct array **array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    enum {
        WIDEST = 1 << 17
    };
    REQUIRE(array && shape && shape->Width > 0, INVALID_VALUE);
    REQUIRE(shape->Width <= WIDEST && shape->Height <= WIDEST && shape->Depth <= WIDEST,
            INVALID_VALUE);
    REQUIRE(shape->NumChannels == 1 || shape->NumChannels == 2 || shape->NumChannels == 4,
            INVALID_VALUE);
    const size_t element = channel_size(shape->Format) * shape->NumChannels;
    const size_t extents = shape->Width | shape->Height;
    size_t size = 0;
    for (unsigned level = 0; level < levels && extents >> level > 0; level++) {
        size += element * at_level(shape->Width, level) * at_level(shape->Height, level) *
                at_level(shape->Depth, shape->Flags & CUDA_ARRAY3D_LAYERED ? 0 : level);
    }
    struct range *range = NULL;
    TRY(new_charged_range(OF_ARRAY, size, &range));
    *array = NEW(array, ARRAY, current_context());
    (*array)->shape = *shape;
    (*array)->pitch = element * shape->Width;
    (*array)->range = range;
    return CUDA_SUCCESS;
}

static CUresult destroy(struct array *array, bool mipmapped)
{
    REQUIRE(is_live(array, ARRAY) && array->mipmapped == mipmapped, INVALID_HANDLE);
    drain(array->object.context);
    remove_range(array->range);
    recycle(&array->object);
    return CUDA_SUCCESS;
}

CUresult Array3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    return create(array, shape, 1);
}

CUresult ArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *flat)
{
    REQUIRE(flat, INVALID_VALUE);
    const CUDA_ARRAY3D_DESCRIPTOR shape = {flat->Width,  flat->Height,      0,
                                           flat->Format, flat->NumChannels, 0};
    return create(array, &shape, 1);
}

CUresult MipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                              unsigned levels)
{
    TRY(create(array, shape, levels > 0 ? levels : 1));
    (*array)->mipmapped = true;
    return CUDA_SUCCESS;
}

CUresult Array3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR *shape, CUarray array)
{
    REQUIRE(is_live(array, ARRAY), INVALID_HANDLE);
    REQUIRE(shape, INVALID_VALUE);
    *shape = array->shape;
    return CUDA_SUCCESS;
}

CUresult ArrayDestroy(CUarray array)
{
    return destroy(array, false);
}

CUresult MipmappedArrayDestroy(CUmipmappedArray array)
{
    return destroy(array, true);
}
