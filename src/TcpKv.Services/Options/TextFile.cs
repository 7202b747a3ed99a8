using System.Text;

namespace TcpKv.Services.Options;

/// <summary>A small file of text that an option names.</summary>
internal sealed record TextFile(string Option, string Path)
{
    private const int MaxCharacters = 1024 * 1024;

    private static readonly UTF8Encoding StrictUtf8 = new(encoderShouldEmitUTF8Identifier: true, throwOnInvalidBytes: true);

    /// <exception cref="OptionException">It can't be read, or isn't text.</exception>
    public string Read()
    {
        try
        {
            using var reader = new StreamReader(Path, StrictUtf8);
            var buffer = new char[MaxCharacters + 1];
            Span<char> text = buffer.AsSpan(0, reader.ReadBlock(buffer));
            if (text.Length > MaxCharacters)
                throw Unusable($"it has more than {MaxCharacters} characters.");
            if (text.Contains('\0'))
                throw Unusable("it holds NUL bytes, as UTF-16 with no byte order mark does. Save it as UTF-8.");

            return text.ToString();
        }
        catch (DecoderFallbackException)
        {
            throw Unusable("it isn't UTF-8 text. Save it as UTF-8.");
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException)
        {
            throw Unusable(Directory.Exists(Path) ? "it is a folder." : error.Message);
        }
    }

    public OptionException Unusable(string cause) => new($"Can't read the {Option} file {Path}: {cause}");
}
