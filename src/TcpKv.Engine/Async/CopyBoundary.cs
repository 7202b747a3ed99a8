namespace TcpKv.Engine.Async;

/// <summary>What the input begins with, for a copy.</summary>
/// <param name="DataBytes">How many bytes go to the destination.</param>
/// <param name="DelimiterBytes">How many after them are dropped.</param>
/// <param name="IsLast">Whether the copy ends there.</param>
internal readonly record struct CopySlice(int DataBytes, int DelimiterBytes, bool IsLast);

/// <summary>Finds where a copy ends: at a delimiter, or, with none, after <paramref name="maxBytes"/>.</summary>
internal sealed class CopyBoundary(long maxBytes, byte[]? delimiter = null, int overlap = 0)
{
    public const int MaxSliceBytes = 64 * 1024;

    public long CopiedBytes { get; private set; }

    public bool IsOverLimit => CopiedBytes > maxBytes;

    /// <summary>Takes the next slice. An empty one that isn't the last asks for more input.</summary>
    public CopySlice Take(ReadOnlySpan<byte> input)
    {
        CopySlice slice = delimiter is null ? Count(input) : Search(input, delimiter);
        CopiedBytes += slice.DataBytes;
        return slice;
    }

    private CopySlice Count(ReadOnlySpan<byte> input)
    {
        long missing = maxBytes - CopiedBytes;
        int length = (int)Math.Min(missing, Math.Min(input.Length, MaxSliceBytes));
        return new CopySlice(length, DelimiterBytes: 0, IsLast: length == missing);
    }

    private CopySlice Search(ReadOnlySpan<byte> input, ReadOnlySpan<byte> wanted)
    {
        if (CopiedBytes == 0)
        {
            ReadOnlySpan<byte> rest = wanted[overlap..];
            if (input.StartsWith(rest)) return new CopySlice(DataBytes: 0, rest.Length, IsLast: true);
            if (rest.StartsWith(input)) return default;
        }

        ReadOnlySpan<byte> window = input[..Math.Min(input.Length, MaxSliceBytes + wanted.Length - 1)];
        int found = window.IndexOf(wanted);
        if (found >= 0) return new CopySlice(found, wanted.Length, IsLast: true);

        // Bytes that may be the start of the delimiter stay in the input until more has come.
        int length = Math.Max(0, window.Length - wanted.Length + 1);
        while (length < MaxSliceBytes && !wanted.StartsWith(window[length..])) length++;
        return new CopySlice(length, DelimiterBytes: 0, IsLast: false);
    }
}
