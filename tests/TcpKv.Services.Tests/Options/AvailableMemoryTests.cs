using TcpKv.Services.Options;

namespace TcpKv.Services.Tests;

public sealed class AvailableMemoryTests
{
    [Theory]
    [InlineData(256, 256, false, 192)]
    [InlineData(256, 512, false, 448)]
    [InlineData(256, 16_384, false, 682)]
    [InlineData(256, 256, true, 24)]
    public void Threads_fit_both_the_heap_and_the_process(long heapMb, long processMb, bool isResourceLimit, int expected) => Assert.Equal(
        expected, new AvailableMemory(heapMb * AvailableMemory.Mb, isResourceLimit) { ProcessBytes = processMb * AvailableMemory.Mb }.Threads);
}
