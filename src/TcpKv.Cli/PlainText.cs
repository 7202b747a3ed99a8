namespace TcpKv.Cli;

internal static class PlainText
{
    /// <summary>Text from a user or a server, on one line and with nothing that a terminal would obey or XML would refuse.</summary>
    public static string Of(string text) =>
        string.Concat(text.Select(character => char.IsControl(character) || character >= '\uFFFE' ? ' ' : character));
}
