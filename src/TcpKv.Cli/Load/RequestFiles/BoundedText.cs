using System.Text;

namespace TcpKv.Cli.Load.RequestFiles;

/// <summary>A line of a file, numbered from 1.</summary>
internal readonly record struct TextLine(long Number, string Text)
{
    /// <summary>An error that names the line.</summary>
    public FormatException Error(string cause) => new($"at line {Number}, {cause}");
}

/// <summary>Text that is read once and within a limit, since it may come from a pipe. Its start can be looked at first.</summary>
internal sealed class BoundedText
{
    private const int MaxLineCharacters = BodyFile.MaxBytes;

    private readonly char[] _buffer = new char[32 * 1024];
    private readonly TextReader _reader;
    private readonly CancellationToken _cancellation;

    public BoundedText(TextReader reader, CancellationToken cancellation)
    {
        _reader = reader;
        _cancellation = cancellation;
        Start = ReadBlock();
    }

    public string Start { get; }

    /// <exception cref="FormatException">The text is longer than the limit.</exception>
    public ReadOnlyMemory<byte> ReadAsUtf8(long maxCharacters)
    {
        using var bytes = new MemoryStream();
        using var writer = new StreamWriter(bytes);
        foreach (string block in ReadBlocks(maxCharacters))
            writer.Write(block);
        writer.Flush();
        return bytes.GetBuffer().AsMemory(0, (int)bytes.Length);
    }

    /// <summary>Ends lines where <see cref="TextReader.ReadLine"/> does, which has no limit.</summary>
    /// <exception cref="FormatException">The text or a line is longer than its limit.</exception>
    public IEnumerable<TextLine> ReadLines(long maxCharacters)
    {
        var line = new StringBuilder();
        long number = 1;
        bool followsCarriageReturn = false;
        foreach (string block in ReadBlocks(maxCharacters))
        {
            int start = 0;
            for (; block.AsSpan(start).IndexOfAny('\r', '\n') is >= 0 and int length; start += length + 1)
            {
                line.Append(block, start, length);
                if (!(followsCarriageReturn && line.Length == 0 && block[start + length] == '\n'))
                    yield return new TextLine(number++, line.ToString());
                followsCarriageReturn = block[start + length] == '\r';
                line.Clear();
            }
            if (line.Append(block.AsSpan(start)).Length > MaxLineCharacters)
                throw new FormatException($"line {number} has more than {MaxLineCharacters >> 20} MiB");
        }
        yield return new TextLine(number, line.ToString());
    }

    private IEnumerable<string> ReadBlocks(long maxCharacters)
    {
        long total = 0;
        for (string block = Start; block != ""; block = ReadBlock())
        {
            total += block.Length;
            yield return total <= maxCharacters ? block : throw new FormatException($"it has more than {maxCharacters >> 20:N0} MiB, the limit for its format");
        }
    }

    private string ReadBlock()
    {
        _cancellation.ThrowIfCancellationRequested();
        return new string(_buffer, 0, _reader.ReadBlock(_buffer));
    }
}
