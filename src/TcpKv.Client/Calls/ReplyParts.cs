using System.Buffers;
using System.IO.Pipelines;
using TcpKv.Wire;

namespace TcpKv.Client.Calls;

/// <summary>Gathers a reply's parts in pooled memory, so that a large value costs one array of its exact size.</summary>
internal sealed class ReplyParts(CoTcpReplyCode code)
{
    private static readonly PipeOptions Unpaused = new(pauseWriterThreshold: 0, minimumSegmentSize: 64 * 1024, useSynchronizationContext: false);

    private readonly Pipe _bytes = new(Unpaused);

    public CoTcpReplyCode Code => code;

    public long Length => _bytes.Writer.UnflushedBytes;

    public void Append(ReadOnlySpan<byte> payload) => _bytes.Writer.Write(payload);

    public byte[] Join()
    {
        _bytes.Writer.Complete();
        _bytes.Reader.TryRead(out ReadResult all);
        byte[] joined = all.Buffer.ToArray();
        _bytes.Reader.Complete();
        return joined;
    }

    public void Discard()
    {
        _bytes.Writer.Complete();
        _bytes.Reader.Complete();
    }
}
