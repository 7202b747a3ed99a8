namespace TcpKv.Wire;

/// <summary>A READ or WRITE frame. Its spans point into the input that it was parsed from.</summary>
public readonly ref struct KvRequest
{
    internal KvRequest(bool isWrite, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value, int frameBytes)
    {
        IsWrite = isWrite;
        Key = key;
        Value = value;
        FrameBytes = frameBytes;
    }

    /// <summary>True for WRITE, false for READ.</summary>
    public bool IsWrite { get; }

    /// <summary>The key: 0 to 255 arbitrary bytes.</summary>
    public ReadOnlySpan<byte> Key { get; }

    /// <summary>The value to store; empty for READ.</summary>
    public ReadOnlySpan<byte> Value { get; }

    /// <summary>How many bytes of the input the frame takes.</summary>
    public int FrameBytes { get; }
}
