using System.Buffers;
using TcpKv.Services.CoTcp;

namespace TcpKv.Services.Tests.CoTcp;

public class MessageBufferTests
{
    [Fact]
    public void A_message_larger_than_any_pooled_array_is_gathered_with_linear_copying()
    {
        const int MessageBytes = 8 << 20;
        byte[] part = new byte[16 * 1024];
        using var buffer = new MessageBuffer(ArrayPool<byte>.Create(maxArrayLength: 64 * 1024, maxArraysPerBucket: 1));

        long before = GC.GetAllocatedBytesForCurrentThread();
        while (buffer.Length < MessageBytes)
            buffer.Append(part);

        Assert.InRange(GC.GetAllocatedBytesForCurrentThread() - before, MessageBytes, 3 * MessageBytes);
    }
}
