using System.Buffers;
using System.Text;
using TcpKv.Storage.Store;
using TcpKv.Wire;

namespace TcpKv.Services.CoTcp;

/// <summary>What every CoTCP connection shares: the store, the options, and the bounds that follow from them.</summary>
internal sealed class CoTcpSettings(KeyValueStore store, int maxValueBytes, TimeSpan responseDelay, ArrayPool<byte> buffers)
{
    public const int MaxOwedReplies = 16 * 1024;
    public const int MaxUnfinishedMessages = 1024;

    private const int SmallReplyBytes = 8 << 20;
    private const int LargestUnfinishedMessages = 8;

    public KeyValueStore Store { get; } = store;

    /// <summary>Where messages in parts are gathered, and delayed replies are kept. Any thread may use it.</summary>
    public ArrayPool<byte> Buffers { get; } = buffers;

    public int MaxValueBytes { get; } = maxValueBytes;

    public TimeSpan ResponseDelay { get; } = responseDelay;

    /// <summary>Room for two of the largest replies, and for small ones to go on beside them.</summary>
    public long MaxOwedBytes { get; } = (2L * maxValueBytes) + SmallReplyBytes;

    public long MaxUnfinishedBytes { get; } = LargestUnfinishedMessages * (1L + CoTcpFrame.MaxKeyBytes + CoTcpFrame.ExpiryBytes + maxValueBytes);

    public byte[] TooLargeMessage { get; } = Encoding.UTF8.GetBytes($"The value is longer than the server's MaxValueBytes, {maxValueBytes}.");
}
