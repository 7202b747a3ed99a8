namespace TcpKv.Wire;

/// <summary>A RESPONSE or ERROR frame. Its span points into the input that it was parsed from.</summary>
public readonly ref struct KvReply
{
    internal KvReply(bool isError, ReadOnlySpan<byte> payload)
    {
        IsError = isError;
        Payload = payload;
    }

    /// <summary>True for ERROR, false for RESPONSE.</summary>
    public bool IsError { get; }

    /// <summary>The value, which is empty for a missing key; for ERROR, UTF-8 text that names the cause.</summary>
    public ReadOnlySpan<byte> Payload { get; }

    /// <summary>How many bytes of the input the frame takes.</summary>
    public int FrameBytes => KvFrame.ReplyHeaderBytes + Payload.Length;
}
