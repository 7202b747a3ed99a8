using System.Text;

namespace TcpKv.Cli.Compare;

/// <summary>Cuts a command that was given as one flag into words. No shell sees it, so nothing in it is expanded.</summary>
internal static class CommandWords
{
    /// <summary>Quotes of either kind keep spaces. A backslash is itself, as a path on Windows needs.</summary>
    /// <exception cref="FormatException">It is empty, or a quote isn't closed.</exception>
    public static List<string> Split(string command)
    {
        List<string> words = [];
        StringBuilder? word = null;
        char? quote = null;
        foreach (char letter in command + ' ')
        {
            if (letter == quote)
            {
                quote = null;
            }
            else if (quote is null && letter is '"' or '\'')
            {
                quote = letter;
                word ??= new StringBuilder();
            }
            else if (quote is not null || !char.IsWhiteSpace(letter))
            {
                (word ??= new StringBuilder()).Append(letter);
            }
            else if (word is not null)
            {
                words.Add(word.ToString());
                word = null;
            }
        }
        return quote is not null ? throw new FormatException($"A {quote} in the command is never closed.")
            : words is [] or ["", ..] ? throw new FormatException("The command is empty.")
            : words;
    }
}
