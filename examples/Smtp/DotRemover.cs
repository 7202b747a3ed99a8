namespace Smtp;

/// <summary>A client doubles the dot that begins a line, so that no line can end the message early. This undoes that.</summary>
internal sealed class DotRemover(Stream destination) : Stream
{
    private static ReadOnlySpan<byte> DottedLine => "\r\n."u8;

    // The last two bytes, since a write may begin anywhere in a line break. The message itself begins a line.
    private (byte, byte) _last = ((byte)'\r', (byte)'\n');

    public override bool CanRead => false;

    public override bool CanSeek => false;

    public override bool CanWrite => true;

    public override long Length => throw new NotSupportedException();

    public override long Position { get => throw new NotSupportedException(); set => throw new NotSupportedException(); }

    public override async ValueTask WriteAsync(ReadOnlyMemory<byte> buffer, CancellationToken cancellationToken = default)
    {
        while (!buffer.IsEmpty)
        {
            int dot = FindLeadingDot(buffer.Span);
            await destination.WriteAsync(dot < 0 ? buffer : buffer[..dot], cancellationToken);

            int used = dot < 0 ? buffer.Length : dot + 1;
            _last = (used > 1 ? buffer.Span[used - 2] : _last.Item2, buffer.Span[used - 1]);
            buffer = buffer[used..];
        }
    }

    public override void Write(byte[] buffer, int offset, int count) => throw new NotSupportedException();

    public override int Read(byte[] buffer, int offset, int count) => throw new NotSupportedException();

    public override long Seek(long offset, SeekOrigin origin) => throw new NotSupportedException();

    public override void SetLength(long value) => throw new NotSupportedException();

    public override void Flush() => destination.Flush();

    private int FindLeadingDot(ReadOnlySpan<byte> bytes)
    {
        if (_last is ((byte)'\r', (byte)'\n') && bytes.StartsWith("."u8)) return 0;
        if (_last is (_, (byte)'\r') && bytes.StartsWith("\n."u8)) return 1;

        return bytes.IndexOf(DottedLine) is >= 0 and var lineBreak ? lineBreak + 2 : -1;
    }
}
