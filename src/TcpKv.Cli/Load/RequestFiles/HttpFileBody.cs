using System.Text;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Load.RequestFiles;

/// <summary>Turns the lines of a body in a .http file into bytes. They are the same whichever line ends the file was saved with.</summary>
/// <param name="variables">The file's variables.</param>
/// <param name="folder">The file's folder, where the path of a <c>&lt; file</c> line starts.</param>
internal sealed partial class HttpFileBody(HttpFileVariables variables, string folder)
{
    /// <exception cref="FormatException">A variable has no value, a file can't be read, or the body is too large.</exception>
    public byte[] Read(IReadOnlyList<TextLine> lines, string contentType)
    {
        bool isForm = IsType("application/x-www-form-urlencoded");
        bool isMultipart = IsType("multipart/");
        using var body = new MemoryStream();
        foreach ((int index, TextLine line) in lines.Index())
        {
            body.Write(FileLine().Match(line.Text) is { Success: true } file ? ReadFile(line, file)

                // The editors let a form be spread over lines, with spaces around its separators.
                : Encoding.UTF8.GetBytes(variables.Expand(isForm ? line with { Text = FormSeparator().Replace(line.Text.Trim(), "$1") } : line)));

            // Multipart and newline-delimited JSON end their last line too.
            if (!isForm && (index < lines.Count - 1 || isMultipart || IsType("application/x-ndjson")))
                body.Write(isMultipart ? "\r\n"u8 : "\n"u8);
            if (body.Length > BodyFile.MaxBytes)
                throw line.Error($"the body has more than {BodyFile.MaxBytes >> 20} MiB");
        }
        return body.ToArray();

        bool IsType(string start) => contentType.StartsWith(start, StringComparison.OrdinalIgnoreCase);
    }

    private byte[] ReadFile(TextLine line, Match file)
    {
        if (file.Groups["encoding"].Value.ToLowerInvariant() is not ("" or "utf8" or "utf-8"))
            throw line.Error("a body's file can't be given an encoding. Save it as UTF-8");

        // A file that was written on Windows must also work elsewhere.
        string path = Path.Combine(folder, variables.Expand(line with { Text = file.Groups["path"].Value.Trim() }).Replace('\\', '/'));
        bool hasVariables = file.Groups["encoding"].Success;
        byte[] bytes;
        try
        {
            bytes = BodyFile.Read(path, isText: hasVariables || BodyFile.IsJson(path));
        }
        catch (FormatException error)
        {
            throw line.Error($"the body's {error.Message}");
        }
        return hasVariables ? Encoding.UTF8.GetBytes(variables.Expand(line with { Text = Encoding.UTF8.GetString(bytes) })) : bytes;
    }

    [GeneratedRegex(@"^<(?:@(?<encoding>[\w-]*))?\s+(?<path>\S.*)")]
    private static partial Regex FileLine();

    [GeneratedRegex(@"(?<!\s)\s*([&=])\s*")]
    private static partial Regex FormSeparator();
}
