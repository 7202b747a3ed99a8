using System.Buffers;

namespace TcpKv.Services.CoTcp;

/// <summary>A payload in one pooled array, which grows as parts arrive.</summary>
internal sealed class MessageBuffer : IDisposable
{
    private byte[] _array = [];

    public int Length { get; private set; }

    public ReadOnlySpan<byte> Span => _array.AsSpan(0, Length);

    public void Append(ReadOnlySpan<byte> bytes)
    {
        if (Length + bytes.Length > _array.Length)
        {
            // The pool's sizes are powers of two, which keeps the copying linear.
            byte[] larger = ArrayPool<byte>.Shared.Rent(Length + bytes.Length);
            Span.CopyTo(larger);
            ArrayPool<byte>.Shared.Return(_array);
            _array = larger;
        }

        bytes.CopyTo(_array.AsSpan(Length));
        Length += bytes.Length;
    }

    public void Dispose()
    {
        ArrayPool<byte>.Shared.Return(_array);
        (_array, Length) = ([], 0);
    }
}
