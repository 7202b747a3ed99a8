using System.Buffers;
using TcpKv.Cli.Hold;
using TcpKv.Cli.Load;
using TcpKv.Wire;

namespace TcpKv.Cli.Tests.Hold;

public sealed class HoldConversationTests
{
    private readonly HoldConversation _conversation = new("key"u8.ToArray());

    [Theory]
    [InlineData(0)]
    [InlineData(1)]
    public void After_drops_a_read_may_find_any_write_that_was_in_flight(int applied)
    {
        byte[][] abandoned = [AbandonAWrite(), AbandonAWrite()];

        AnswerNextRead(abandoned[applied]);

        Assert.Equal(1, _conversation.Replies);
    }

    [Fact]
    public void After_a_drop_a_value_that_was_never_written_is_still_wrong()
    {
        AbandonAWrite();

        Assert.Throws<ReplyException>(() => AnswerNextRead("key=7fffffff"u8.ToArray()));
    }

    private byte[] AbandonAWrite()
    {
        byte[]? written;
        do
        {
            written = NextRequest();
            _conversation.Abandon(serverMayHaveRestarted: true);
        }
        while (written is null);
        return written;
    }

    private void AnswerNextRead(byte[] value)
    {
        while (NextRequest() is not null)
            _conversation.Abandon(serverMayHaveRestarted: true);
        _conversation.ReadReplies([3, (byte)value.Length, .. value], now: 0, new Tally());
    }

    /// <summary>The value that it writes; null for a read.</summary>
    private byte[]? NextRequest()
    {
        var output = new ArrayBufferWriter<byte>();
        _conversation.WriteRequests(output, 1, dueAt: 0);
        KvFrame.ParseRequest(output.WrittenSpan, out KvRequest request);
        return request.IsWrite ? request.Value.ToArray() : null;
    }
}
